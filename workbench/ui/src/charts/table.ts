import { element } from "../dom";
import type { Cell, Table, Tie } from "./marks";

export interface Order {
  column: number;
  isDescending: boolean;
}

/** A click on a heading asks for that order. Numbers start with the largest. */
export function drawTable(
  { headings, rows, more }: Table,
  order: Order | undefined,
  tie: Tie,
  onSort: (order: Order) => void,
): HTMLElement {
  const isNumeric = (column: number) => Array.isArray(rows[0]?.[0][column]);
  const heads = headings.map((heading, column) => {
    const now = order?.column === column ? order : undefined;
    const arrow = now ? (now.isDescending ? " ↓" : " ↑") : "";
    const sort = element("button", "tg-sort", heading + arrow);
    const isDescending = now ? !now.isDescending : isNumeric(column);
    sort.onclick = () => onSort({ column, isDescending });
    const head = element("th", isNumeric(column) ? "tg-right" : "", sort);
    if (now) head.ariaSort = now.isDescending ? "descending" : "ascending";
    return head;
  });
  const sorted = [...rows];
  if (order) {
    const sign = order.isDescending ? -1 : 1;
    sorted.sort(([a], [b]) => sign * compare(a[order.column] ?? "", b[order.column] ?? ""));
  }
  const lines = sorted.map(([cells, subject]) => {
    const line = element("tr", "", ...cells.map(drawCell));
    tie(line, subject);
    return line;
  });
  const head = element("thead", "", element("tr", "", ...heads));
  const table = element("table", "tg-table", head, element("tbody", "", ...lines));
  if (more) table.createCaption().append(`${more.toLocaleString()} more are not shown.`);
  return table;
}

function drawCell(cell: Cell): HTMLElement {
  return typeof cell === "string" ? element("td", "", cell) : element("td", "tg-right", cell[0]);
}

function compare(a: Cell, b: Cell): number {
  if (typeof a === "string" || typeof b === "string") return String(a).localeCompare(String(b));
  return a[1] - b[1];
}
