// A buffer as a grid. Each cell names the thread that touches that element.

import { element } from "../../dom";
import type { Touch, Touches } from "./answers";

const THREADS_LISTED = 16;

export class TouchGrid {
  readonly el = element("div", "tg-gpu-touches");
  private readonly warp = this.slider("Warp");
  private readonly turn = this.slider("Turn");
  private readonly caption = element("span", "tg-muted");
  private readonly scroller = element("div", "tg-scroll");
  private touches: Touches | undefined;
  private cells: [HTMLElement, Touch[]][] = [];

  constructor() {
    this.scroller.tabIndex = 0;
    this.scroller.ariaLabel = "Elements, with the threads that touch them";
    const toolbar = element("div", "tg-toolbar", this.warp.label, this.turn.label, this.caption);
    this.el.append(toolbar, this.scroller);
  }

  show(touches: Touches): void {
    const { buffer, rows, columns, rowLength, threads, turns, warpSize } = (this.touches = touches);
    this.cells = [];
    const heading = (numbers: number[], at: number) => {
      const follows = at === 0 || numbers[at] === (numbers[at - 1] ?? 0) + 1;
      return element("th", follows ? "" : "tg-gap", String(numbers[at]));
    };
    const lines = touches.cells.map((line, row) => {
      const cells = line.map((touched, column) => {
        const cell = element("td", "");
        const flat = (rows[row] ?? 0) * rowLength + (columns[column] ?? 0);
        const who = [...new Set(touched.map(([thread]) => thread))];
        const listed = who.slice(0, THREADS_LISTED).join(", ");
        const more = who.length > THREADS_LISTED ? ", …" : "";
        if (who.length) cell.title = `${buffer}.flat[${String(flat)}]: thread ${listed}${more}`;
        this.cells.push([cell, touched]);
        return cell;
      });
      return element("tr", "", heading(rows, row), ...cells);
    });
    const head = element("tr", "", element("th", ""), ...columns.map((_, at) => heading(columns, at)));
    this.scroller.replaceChildren(element("table", "", head, ...lines));
    this.warp.input.max = String(Math.ceil(threads / warpSize) - 1);
    this.turn.input.max = String(turns - 1);
    this.warp.input.value = this.turn.input.value = "0";
    const part = touches.isWhole ? "" : " Only the start is shown.";
    this.caption.textContent = `${buffer}, in rows of ${String(rowLength)}. Filled cells are one request.${part}`;
    this.paint();
    this.revealRequest();
  }

  private paint(): void {
    const [warp, turn] = [this.warp.input.valueAsNumber, this.turn.input.valueAsNumber];
    const warpSize = this.touches?.warpSize ?? 1;
    for (const { label, input, shown } of [this.warp, this.turn]) {
      label.hidden = input.max === "0";
      shown.textContent = input.value;
    }
    for (const [cell, touched] of this.cells) {
      const ours = touched.filter(([thread]) => Math.floor(thread / warpSize) === warp);
      const now = ours.filter((each) => each[1] === turn);
      const named = [now, ours, touched].find((each) => each.length) ?? [];
      const threads = [...new Set(named.map(([thread]) => thread))];
      cell.className = now.length ? "tg-now" : ours.length ? "tg-ours" : "";
      cell.textContent = threads.length ? `${String(threads[0])}${threads.length > 1 ? "+" : ""}` : "";
    }
  }

  /** Scrolls the grid alone: `scrollIntoView` would move the notebook under the slider too. */
  private revealRequest(): void {
    const cell = this.scroller.querySelector(".tg-now")?.getBoundingClientRect();
    const frame = this.scroller.getBoundingClientRect();
    if (!cell) return;
    const margin = 2 * cell.height;
    if (cell.top < frame.top || cell.bottom + margin > frame.bottom) {
      this.scroller.scrollTop += cell.top - frame.top - margin;
    }
    if (cell.left < frame.left || cell.right + margin > frame.right) {
      this.scroller.scrollLeft += cell.left - frame.left - margin;
    }
  }

  private slider(name: string) {
    const input = element("input", "");
    Object.assign(input, { type: "range", min: 0, ariaLabel: name });
    input.oninput = () => {
      this.paint();
      this.revealRequest();
    };
    const shown = element("span", "");
    return { input, shown, label: element("label", "tg-option", name, input, shown) };
  }
}
