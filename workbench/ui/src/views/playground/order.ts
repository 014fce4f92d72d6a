// The order of the loops, as a row of chips that can be dragged or moved with the arrow keys.

import { element } from "../../dom";

export class LoopOrder {
  readonly el = element("div", "tg-play-order");
  private chips = new Map<string, HTMLElement>();
  private dragged: string | null = null;

  constructor(private readonly onChange: (order: string[]) => void) {
    this.el.role = "toolbar";
    this.el.ariaLabel = "Loop order, outermost first. Left and Right move a loop.";
    this.el.onpointermove = (event) => this.drag(event);
    this.el.onpointerup = this.el.onpointercancel = () => (this.dragged = null);
  }

  show(loops: [key: string, name: string][]): void {
    const old = this.chips;
    this.chips = new Map();
    for (const [key, name] of loops) {
      const chip = old.get(key) ?? this.chip(key);
      chip.textContent = name;
      this.chips.set(key, chip);
    }
    this.place();
  }

  private chip(key: string): HTMLElement {
    const chip = element("button", "tg-button");
    chip.title = "Drag it, or press Left or Right";
    chip.onpointerdown = (event) => {
      this.dragged = key;
      this.el.setPointerCapture(event.pointerId);
    };
    chip.onkeydown = (event) => {
      const at = [...this.chips.keys()].indexOf(key);
      const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: this.chips.size - 1 };
      if (!(event.key in moves)) return;
      event.preventDefault();
      this.move(key, moves[event.key as keyof typeof moves]);
    };
    return chip;
  }

  /** A chip gives way once the pointer has passed its middle. */
  private drag({ clientX, clientY }: PointerEvent): void {
    if (this.dragged === null) return;
    const others = [...this.chips].filter(([key]) => key !== this.dragged);
    const boxes = others.map(([, chip]) => chip.getBoundingClientRect());
    const { top, bottom } = this.el.getBoundingClientRect();
    const y = Math.min(Math.max(clientY, top + 1), bottom - 1);
    const passed = boxes.filter(
      (box) => y > box.bottom || (y >= box.top && clientX > box.x + box.width / 2),
    );
    this.move(this.dragged, passed.length);
  }

  private move(key: string, to: number): void {
    const entries = [...this.chips];
    const from = entries.findIndex(([each]) => each === key);
    if (to === from || to < 0 || to >= entries.length) return;
    entries.splice(to, 0, ...entries.splice(from, 1));
    this.chips = new Map(entries);
    this.place();
    this.onChange([...this.chips.keys()]);
  }

  private place(): void {
    const chips = [...this.chips.values()];
    const focused = chips.find((chip) => chip.matches(":focus"));
    this.el.replaceChildren(...chips);
    focused?.focus({ preventScroll: true });
  }
}
