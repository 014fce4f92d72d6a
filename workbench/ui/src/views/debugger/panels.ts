// The call stack, the registers and the allocators.

import { count, element, linked } from "../../dom";
import type { Register, Stop } from "./answers";

const COUNTERS = ["Live bytes", "Cached", "Peak", "Hits", "Misses"];

/** A panel that can be folded away. */
export function panel(title: string, ...content: Node[]): HTMLElement {
  const made = element("details", "tg-debug-panel", element("summary", "", title), ...content);
  made.open = true;
  return made;
}

/** Redraw, and leave the focus on the control that has the same `data-key`. */
export function redraw(box: HTMLElement, children: Node[]): void {
  const focused = box.querySelector<HTMLElement>(":focus");
  box.replaceChildren(...children);
  if (!focused) return;
  const controls = [...box.querySelectorAll<HTMLElement>("[data-key]")];
  const twin = controls.find((each) => each.dataset.key === focused.dataset.key);
  // Were the focus to vanish, the keys would go to the notebook.
  (twin ?? box.closest<HTMLElement>("[tabindex]"))?.focus({ preventScroll: true });
}

export function stackRows({ stack, depth, frame }: Stop, choose: (frame: number) => void): Node[] {
  const rows = stack.map(([fn, position], index) =>
    choice(String(index), index === frame, () => choose(index), `${fn}:${String(position)}`),
  );
  if (depth === 0) return [note("No call is under way.")];
  return depth > rows.length ? [...rows, note(count(depth - rows.length, "outer call"))] : rows;
}

export function registerRows(
  registers: Register[],
  chosen: string | null,
  choose: (name: string) => void,
): Node[] {
  const draw = ({ name, parameter, type, value, origins, state, hasNan }: Register) => {
    const cells = [
      element("b", "", name),
      element("span", "tg-type", type),
      element("span", hasNan ? "tg-debug-nan" : "", parameter && `${parameter}: `, value),
    ];
    const row = state
      ? choice(name, name === chosen, () => choose(name), ...cells)
      : element("div", "tg-debug-row", ...cells);
    row.classList.add("tg-debug-register");
    row.dataset.state = state ?? "";
    return origins.length ? linked(row, origins) : row;
  };
  const operands = registers.filter((each) => each.isOperand).map(draw);
  const others = registers.filter((each) => !each.isOperand).map(draw);
  if (operands.length === 0) return others;
  const rest = others.length ? [note("Others"), ...others] : [];
  return [note("Used by this instruction"), ...operands, ...rest];
}

export function allocatorTable(allocators: Stop["allocators"]): Node[] {
  // Each device has scopes that most programs never touch.
  const used = allocators.filter(([, ...counters], index) => !index || counters.some(Boolean));
  const unused = allocators.filter((each) => !used.includes(each)).map(([memory]) => memory);
  const titles = COUNTERS.map((title) => element("th", "tg-right", title));
  const rows = used.map(([memory, ...counters]) => {
    const cells = counters.map((each) => element("td", "tg-right", each.toLocaleString()));
    return element("tr", "", element("td", "", memory), ...cells);
  });
  const heading = element("tr", "", element("th", "", "Memory"), ...titles);
  const table = element("table", "tg-table", heading, ...rows);
  return unused.length ? [table, note(`Unused: ${unused.join(", ")}`)] : [table];
}

export function note(text: string): HTMLElement {
  return element("div", "tg-muted tg-debug-note", text);
}

function choice(key: string, isChosen: boolean, choose: () => void, ...cells: (Node | string)[]) {
  const row = element("button", "tg-debug-row", ...cells);
  row.dataset.key = key;
  row.ariaPressed = String(isChosen);
  row.onclick = choose;
  // On a linked row, the frame takes Enter for selecting, so no click follows.
  row.onkeydown = ({ key: pressed }) => {
    if (pressed === "Enter" && row.dataset.origins) choose();
  };
  return row;
}
