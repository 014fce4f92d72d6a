// Beside the graph: the function's text, and under it the copies or the reasons.

import { count, element, linked, reveal } from "../../dom";
import { Lazy } from "../../lazy";
import { colour, splitWords } from "../../listing/words";
import type { Chain, Line, Link, Places, Reasons, Sheet, Stage } from "./answers";
import { badges, hueOf, letterOf, placesOf } from "./marks";

const GROUP_ROWS = 40;
const HINT =
  "Click a value to see why it is there. To move it, choose a device above; Shift adds more.";

export class Text {
  readonly el = element("div", "tg-code tg-placement-text");
  private readonly lazy = new Lazy(this.el);
  private readonly rows = new Map<number, HTMLElement>();
  private lines: Line[] = [];
  private places: Places = {};
  private openAt: (index: number) => Promise<unknown> = () => Promise.resolve();

  show(lines: Line[], places: Places): void {
    [this.lines, this.places] = [lines, places];
    this.lazy.clear();
    this.rows.clear();
    const list = this.lazy.list(lines, GROUP_ROWS, 20, ([text, , origins, node], index) => {
      const code = element("code", "", colour(splitWords(text), "ir"));
      const row = element("div", "tg-placed-line", element("span", ""), code);
      this.rows.set(index, row);
      this.mark(row, index);
      return node ? linked(row, origins, node) : row;
    });
    this.openAt = list.openAt;
    this.el.replaceChildren(...list.els);
  }

  repaint(places: Places): void {
    this.places = places;
    for (const [index, row] of this.rows) this.mark(row, index);
  }

  async bringIntoView(value: string): Promise<void> {
    const index = this.lines.findIndex(([, defines]) => defines.includes(value));
    await this.openAt(index);
    const row = this.rows.get(index);
    if (row) reveal(row);
  }

  private mark(row: HTMLElement, index: number): void {
    const found = placesOf(this.lines[index]?.[1] ?? [], this.places);
    row.firstElementChild?.replaceChildren(...found.map(badges));
    const [only, another] = found;
    row.style.setProperty("--tg-device", only && !another ? hueOf(only[0]) : "transparent");
  }
}

export function copiesPanel({ copies, total }: Sheet, lazy: Lazy): Node[] {
  const list = lazy.list(copies, GROUP_ROWS, 38, (copy) => {
    const head = [element("code", "", copy.value), copy.route, element("b", "", copy.size)];
    const row = element("div", "tg-placement-copy", element("div", "", ...head));
    row.append(element("div", "tg-muted", copy.reason));
    return linked(row, copy.origins, copy.node);
  });
  const heading = element("h4", "", total.charAt(0).toUpperCase() + total.slice(1));
  return [heading, ...list.els, element("p", "tg-muted", HINT)];
}

export function reasonsPanel({ heading, chains }: Reasons, isConflict: boolean): Node[] {
  const lead = element("p", isConflict ? "tg-error" : "", heading);
  const drawn = chains.map((chain, at) => drawChain(chain, chains.length > 1 ? letterOf(at) : ""));
  return [...(heading ? [lead] : []), ...drawn];
}

export function stepPanel({ step }: Stage, done: number, all: number): Node[] {
  const heading = element("h4", "", `Step ${String(done)} of ${String(all)}`);
  if (!step) return [heading, element("p", "", "Every place is open. Step on to see them filled.")];
  heading.append(` · ${step.phase}`);
  const outcome = step.outcome ? [element("p", "", element("b", "", step.outcome))] : [];
  return [heading, element("ul", "", drawLink(step)), ...outcome];
}

function drawChain({ title, links, omitted }: Chain, letter: string): HTMLElement {
  const items = links.map(drawLink);
  const gap = element("li", "tg-muted tg-gap", `… ${count(omitted, "more step")} …`);
  if (omitted) items.splice(links.length / 2, 0, gap);
  const mark = letter ? [element("span", "tg-letter", letter), " "] : [];
  return element("div", "", element("h4", "", ...mark, title), element("ul", "", ...items));
}

function drawLink({ reason, source, origins }: Link): HTMLElement {
  const item = element("li", "", reason, " ", element("span", "tg-muted", source));
  return origins.length ? linked(item, origins) : item;
}
