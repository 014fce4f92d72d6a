// One tensor: its place, its statistics, and a corner of its values that can be moved.

import { element } from "../../dom";
import type { Grid, Tensor } from "./answers";
import { note } from "./panels";

type Move = (corner: number[]) => void;

export function drawTensor(tensor: Tensor | null, move: Move): Node[] {
  if (!tensor) return [note("Choose a tensor among the registers.")];
  const { name, type, place, statistics = [], grid } = tensor;
  const title = element(
    "div",
    "tg-debug-facts",
    element("b", "", name),
    element("span", "tg-type", type),
    element("span", "tg-muted", place),
  );
  if (!grid) return [title, note(tensor.note ?? "")];
  const figures = statistics.map(([label, figure]) =>
    element("span", "", element("span", "tg-muted", `${label} `), figure),
  );
  const facts = element("div", "tg-debug-facts", ...figures);
  const values = element("div", "tg-debug-values", table(grid));
  return grid.shape.length ? [title, facts, cornerFields(grid, move), values] : [title, values];
}

function cornerFields({ shape, corner }: Grid, move: Move): HTMLElement {
  const fields = shape.map((size, axis) => {
    const field = element("input", "");
    Object.assign(field, { type: "number", min: 0, max: size - 1, value: corner[axis] });
    field.ariaLabel = field.title = `Index on axis ${String(axis)}`;
    field.dataset.key = String(axis);
    field.disabled = size === 1;
    field.onchange = () => {
      const index = Math.max(0, Math.min(Math.floor(field.valueAsNumber) || 0, size - 1));
      move(corner.map((old, each) => (each === axis ? index : old)));
    };
    return field;
  });
  return element("div", "tg-debug-facts", element("span", "tg-muted", "From index"), ...fields);
}

function table({ shape, corner, rows }: Grid): HTMLElement {
  const [top, left] = [corner.at(-2) ?? 0, corner.at(-1) ?? 0];
  const label = (index: number, axis: number) =>
    element("th", "", shape.at(axis) === undefined ? "" : String(index));
  const columns = (rows[0] ?? []).map((_, index) => label(left + index, -1));
  const body = rows.map((row, index) => {
    const cells = row.map((text) => element("td", text === "NaN" ? "tg-debug-nan" : "", text));
    return element("tr", "", label(top + index, -2), ...cells);
  });
  return element("table", "", element("tr", "", element("th", ""), ...columns), ...body);
}
