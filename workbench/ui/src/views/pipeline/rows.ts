// The rows of the list of passes, from workbench/python/views/pipeline.py.

import { count, element, linked } from "../../dom";

export interface Step {
  seconds: number;
  sizes: [before: number, after: number];
  isChanged: boolean;
  isVerified: boolean;
  isEssential: boolean;
  isReused: boolean;
  rewrites: number;
  remarks: number;
  rules: string[];
}

/** A rewrite, with the texts before and after it, or a remark. */
export interface Note {
  title: string;
  texts: string[];
  origins: number[];
}

export function headings(): HTMLElement {
  const columns = [
    ["", ""],
    ["Pass", "In italics if it changed nothing"],
    ["", ""],
    ["ms", "The time that the pass took"],
    ["Size", "The change in the number of bindings and statements; = if nothing changed"],
  ];
  const cells = columns.map(([text = "", title]) =>
    Object.assign(element("span", "", text), { title }),
  );
  return element("div", "tg-columns", ...cells);
}

export function passRow(name: string, step: Step): HTMLElement {
  const notes = step.rewrites + step.remarks;
  const label = element("span", "tg-name", name);
  if (notes) label.append(element("small", "", notes.toLocaleString()));
  const row = element(
    "div",
    step.isChanged ? "tg-pass" : "tg-pass tg-unchanged",
    element("span", "tg-twisty"),
    label,
    element("span", "tg-verdict"),
    element("span", "", milliseconds(step)),
    element("span", "", sizeChange(step)),
  );
  row.role = "treeitem";
  if (notes) row.ariaExpanded = "false";
  const [before, after] = step.sizes;
  row.title = [
    name,
    `${before.toLocaleString()} → ${count(after, "node")}`,
    `${count(step.rewrites, "rewrite")}, ${count(step.remarks, "remark")}`,
    ...(step.isReused ? ["shared with the parent branch"] : []),
  ].join("\n");
  showVerdict(row, step.isVerified ? null : undefined);
  return row;
}

/** `complaint` is null if the verifier had none, and undefined if it has not run. */
export function showVerdict(row: HTMLElement, complaint: string | null | undefined): void {
  const cell = row.querySelector<HTMLElement>(".tg-verdict");
  if (!cell) return;
  cell.textContent = complaint === undefined ? "" : complaint === null ? "✓" : "✗";
  cell.title = complaint === undefined ? "Not verified" : (complaint ?? "Verified");
  cell.classList.toggle("tg-invalid", Boolean(complaint));
}

export function noteRow({ title, texts, origins }: Note): HTMLElement {
  const [before = "", after] = texts;
  const row = element("div", "tg-note", element("b", "", title), " ", element("span", "", before));
  if (after !== undefined) row.append(element("span", "", ` → ${after}`));
  row.role = "treeitem";
  row.title = texts.join("\n→ ");
  return linked(row, origins);
}

export function milliseconds({ seconds }: Step): string {
  const digits = seconds < 0.1 ? 1 : 0;
  return (seconds * 1000).toFixed(digits);
}

export function sizeChange({ sizes: [before, after], isChanged }: Step): string {
  if (before === after) return isChanged ? "±0" : "=";
  return `${after > before ? "+" : "−"}${Math.abs(after - before).toLocaleString()}`;
}
