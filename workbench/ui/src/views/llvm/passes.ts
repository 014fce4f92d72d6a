// The list of LLVM's passes, under a heading for each function.

import { element, reveal } from "../../dom";

export interface Step {
  name: string;
  function: string;
  loop: string;
  purpose: string;
  isChanged: boolean;
  /** In instructions. */
  sizes: [before: number, after: number];
}

export class PassList {
  readonly el = element("div", "tg-passes");
  private rows = new Map<number, HTMLElement>();
  private current = -1;

  constructor(private readonly onChoose: (index: number) => void) {
    this.el.role = "group";
    this.el.ariaLabel = "LLVM's passes";
    this.el.onkeydown = (event) => {
      const distance = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!distance) return;
      event.preventDefault();
      this.move(distance);
    };
  }

  /** Keeps the choice, or the nearest before it, unless `isFresh`. */
  show(steps: Step[], withUnchanged: boolean, isFresh: boolean): void {
    this.rows = new Map();
    this.el.replaceChildren();
    let heading = "";
    steps.forEach((step, index) => {
      if (!step.isChanged && !withUnchanged) return;
      if (step.function !== heading) this.el.append(element("b", "", `@${(heading = step.function)}`));
      this.rows.set(index, this.el.appendChild(this.row(step, index)));
    });
    const indices = [...this.rows.keys()];
    const earlier = isFresh ? [] : indices.filter((index) => index <= this.current);
    const chosen = earlier.at(-1) ?? indices[0];
    if (chosen !== undefined) this.choose(chosen);
  }

  move(distance: number): void {
    const indices = [...this.rows.keys()];
    const next = indices[indices.indexOf(this.current) + distance];
    if (next !== undefined) this.choose(next);
  }

  private choose(chosen: number): void {
    const hasFocus = this.el.contains(document.activeElement);
    this.current = chosen;
    for (const [index, row] of this.rows) {
      row.ariaCurrent = String(index === chosen);
      row.tabIndex = index === chosen ? 0 : -1;
      if (index !== chosen) continue;
      if (hasFocus) row.focus({ preventScroll: true });
      reveal(row, "nearest");
    }
    this.onChoose(chosen);
  }

  private row({ name, loop, isChanged, sizes: [before, after] }: Step, index: number): HTMLElement {
    const sign = after === before ? "±" : after > before ? "+" : "−";
    const growth = isChanged ? sign + Math.abs(after - before).toLocaleString() : "";
    const title = element("span", "", name, element("span", "tg-muted", loop && ` ${loop}`));
    const row = element("button", isChanged ? "" : "tg-muted", title, element("span", "tg-muted", growth));
    row.title = `${title.textContent}: ${isChanged ? `${growth} instructions` : "no change"}`;
    row.onclick = () => this.choose(index);
    return row;
  }
}
