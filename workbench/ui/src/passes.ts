// The list of passes.

import { checkbox, element } from "./dom";
import { type Entry, type Model, follow, update, visibleSteps } from "./state";

const COLUMNS = [
  ["Pass", ""],
  ["ms", "The time that the pass took"],
  ["Size", "The change in the number of bindings and statements; = if nothing changed"],
  ["Rw", "Rewrites"],
  ["Rm", "Remarks"],
] as const;

export function passList(model: Model): HTMLElement {
  const rows = model.get("_entries").map((entry, step) => {
    const row = passRow(entry);
    row.onclick = () => update(model, "step", step);
    return row;
  });
  const list = element("div", "tg-passes", ...rows);
  list.role = "listbox";
  list.ariaLabel = "Passes";
  list.tabIndex = 0;
  const hide = checkbox("Hide unchanged", (checked) => update(model, "hide_unchanged", checked));

  follow(model, ["step", "hide_unchanged"], () => {
    const visible = new Set(visibleSteps(model));
    hide.input.checked = model.get("hide_unchanged");
    rows.forEach((row, step) => {
      row.hidden = !visible.has(step);
      row.ariaSelected = String(step === model.get("step"));
    });
    // A new view has no size until the next frame.
    requestAnimationFrame(() => reveal(rows[model.get("step")], list));
  });
  return element("div", "tg-sidebar", heading(), list, hide.label);
}

function heading(): HTMLElement {
  const cells = COLUMNS.map(([name, title]) => Object.assign(element("span", "", name), { title }));
  return element("div", "tg-columns", ...cells);
}

function passRow(entry: Entry): HTMLElement {
  const counts = [entry.rewrites, entry.remarks].map((count) => (count ? String(count) : ""));
  const texts = [entry.name, entry.time, entry.size, ...counts];
  const row = element("div", "tg-pass", ...texts.map((text) => element("span", "", text)));
  row.classList.toggle("tg-unchanged", !entry.changed);
  row.role = "option";
  row.title = `${entry.name}: ${String(entry.rewrites)} rewrites, ${String(entry.remarks)} remarks`;
  return row;
}

/** Scroll the list alone: `scrollIntoView` would move the notebook too. */
function reveal(row: HTMLElement | undefined, list: HTMLElement): void {
  if (!row) return;
  const lowest = row.offsetTop + row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), row.offsetTop);
}
