// The decisions as data: which of them a filter keeps, and their saved forms.

import type { Selection } from "../../host";

export interface Decision {
  pass: string;
  topic: string;
  outcome: "taken" | "refused" | "note";
  subject: string;
  reason: string;
  /** The first few. `origins` has them all. */
  places: string[];
  origins: number[];
  node: string;
  override: "forbid" | "allow" | null;
}

export interface Filter {
  topic: string;
  outcome: string;
  search: string;
  onlySelected: boolean;
}

export function isIn({ origins, nodes }: Selection): (row: Decision) => boolean {
  const [ids, keys] = [new Set(origins), new Set(nodes)];
  return (row) =>
    row.origins.some((id) => ids.has(id)) || row.node.split(" ").some((key) => keys.has(key));
}

export function filtered(rows: Decision[], filter: Filter, selection: Selection): Decision[] {
  const words = filter.search.toLowerCase().split(/\s+/).filter(Boolean);
  const mentions = (row: Decision) => {
    const text = fields(row).join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const isSelected = isIn(selection);
  return rows.filter(
    (row) =>
      (!filter.topic || row.topic === filter.topic) &&
      (!filter.outcome || row.outcome === filter.outcome) &&
      (!filter.onlySelected || isSelected(row)) &&
      (words.length === 0 || mentions(row)),
  );
}

export function asCSV(rows: Decision[]): string {
  // A spreadsheet would take a name that starts with one of these for a formula.
  const cell = (text: string) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const all = [["pass", "topic", "outcome", "subject", "reason", "place"], ...rows.map(fields)];
  return all.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
}

export function asText(rows: Decision[]): string {
  const line = (row: Decision) => {
    const about = [row.pass, row.topic, row.subject, places(row)].filter(Boolean).join(" · ");
    return `${row.outcome.padEnd(8)}${about}\n        ${row.reason}\n`;
  };
  return rows.map(line).join("");
}

function fields(row: Decision): string[] {
  return [row.pass, row.topic, row.outcome, row.subject, row.reason, places(row)];
}

function places(row: Decision): string {
  const more = row.origins.length - row.places.length;
  return [...row.places, ...(more > 0 ? [`${String(more)} more`] : [])].join("; ");
}
