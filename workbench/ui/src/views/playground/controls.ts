// The sizes, the tile sliders, the switches and the loop order. Each edits the settings.

import { checkbox, element } from "../../dom";
import type { Arrangement, Settings, Switch } from "./answers";
import { LoopOrder } from "./order";

const TILES = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024];

const SWITCHES: Record<Switch, [label: string, hint: string]> = {
  accumulate: ["Accumulator", "Keep each sum in a local buffer, which can live in registers"],
  vectorize: ["Vectorise", "Run the innermost loop as the lanes of a vector"],
  unroll: ["Unroll", "Unroll the short loops around the innermost statement"],
  parallel: ["Parallel", "Share the outermost loop among the threads"],
};

export class Controls {
  readonly sizes = element("span", "tg-play-sizes");
  readonly panel: HTMLElement;
  readonly orderRow: HTMLElement;
  private readonly sliders = element("div", "tg-play-tiles");
  private readonly notes = element("div", "tg-play-notes");
  private readonly refusal = element("div", "tg-error");
  private readonly order = new LoopOrder((order) => this.change({ order }));
  private readonly boxes = new Map<Switch, HTMLInputElement>();
  private shownLoops = "";
  private shownSizes = "";

  constructor(
    private readonly settings: () => Settings,
    private readonly change: (change: Partial<Settings>) => void,
  ) {
    const switches = (Object.keys(SWITCHES) as Switch[]).map((name) => this.switchFor(name));
    this.notes.role = this.refusal.role = "status";
    this.panel = element("div", "tg-play-panel", element("div", "tg-play-title", "Tile sizes"));
    this.panel.append(this.sliders, element("div", "tg-play-switches", ...switches), this.notes);
    const row = element("div", "tg-play-row", element("span", "tg-play-title", "Loop order"));
    row.append(this.order.el, element("span", "tg-muted", "outermost first"));
    this.orderRow = element("div", "", row, this.refusal);
  }

  /** The settings have been replaced, so the next `show` must make every control anew. */
  forget(): void {
    this.shownLoops = this.shownSizes = "";
  }

  /** A control that is in use must stay as it is, so they are remade only when they must be. */
  show({ sizes, loops, order, refusals }: Arrangement): void {
    if (this.shownSizes !== (this.shownSizes = JSON.stringify(Object.keys(sizes)))) {
      this.sizes.replaceChildren(...Object.entries(sizes).map((each) => this.sizeBox(...each)));
    }
    if (this.shownLoops !== (this.shownLoops = JSON.stringify(loops))) {
      this.sliders.replaceChildren(...loops.flatMap((loop) => this.slider(loop)));
    }
    this.order.show(order);
    this.refusal.textContent = refusals.order ?? "";
    const notes = refusals.tiles ? [element("div", "tg-error", refusals.tiles)] : [];
    for (const [name, box] of this.boxes) {
      box.checked = this.settings().switches.includes(name);
      box.ariaInvalid = String(name in refusals);
      if (name in refusals) {
        const title = element("b", "", `${SWITCHES[name][0]} has no effect. `);
        notes.push(element("div", "tg-error", title, refusals[name] ?? ""));
      }
    }
    this.notes.replaceChildren(...notes);
  }

  private switchFor(name: Switch): HTMLElement {
    const { input, label } = checkbox(SWITCHES[name][0], (isOn) => {
      const others = this.settings().switches.filter((each) => each !== name);
      this.change({ switches: isOn ? [...others, name] : others });
    });
    label.title = SWITCHES[name][1];
    this.boxes.set(name, input);
    return label;
  }

  private sizeBox(name: string, size: number): HTMLElement {
    const input = Object.assign(element("input", ""), {
      type: "number",
      min: "1",
      value: String(size),
    });
    input.onchange = () =>
      this.change({ sizes: { ...this.settings().sizes, [name]: +input.value } });
    return element("label", "tg-option", `${name} =`, input);
  }

  private slider({ name, extent, kind }: Arrangement["loops"][number]): HTMLElement[] {
    const chosen = new Map(Object.entries(this.settings().tiles)).get(name) ?? 0;
    const choices = [0, ...TILES.filter((tile) => tile < (extent ?? Infinity) || tile === chosen)];
    const input = Object.assign(element("input", ""), {
      type: "range",
      max: String(choices.length - 1),
    });
    const value = element("span", "");
    const tile = () => choices[input.valueAsNumber] ?? 0;
    const describe = () => {
      const whole = kind === "serial" ? `whole ${String(extent ?? "")}` : kind;
      value.textContent = input.ariaValueText = tile()
        ? [tile(), extent].filter(Boolean).join(" of ")
        : whole;
      value.className = tile() ? "" : "tg-muted";
    };
    input.valueAsNumber = choices.indexOf(chosen);
    input.ariaLabel = `Tile size of ${name}`;
    input.disabled = kind !== "serial" || choices.length === 1;
    input.oninput = () => {
      describe();
      const tiles = Object.entries({ ...this.settings().tiles, [name]: tile() });
      this.change({ tiles: Object.fromEntries(tiles.filter(([, size]) => size)) });
    };
    describe();
    return [Object.assign(element("code", "", name), { title: name }), input, value];
  }
}
