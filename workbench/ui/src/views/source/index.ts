// The user's source lines, or the nodes of an imported model.

import { button, element, linked, newestOnly, reveal } from "../../dom";
import { finder } from "../../finder";
import type { Host } from "../../host";
import { Lazy } from "../../lazy";
import { colour, splitWords } from "../../listing/words";
import "./source.css";

interface Row {
  kind: "file" | "node" | "line";
  text: string;
  detail: string;
  origins: number[];
  number?: number;
  /** A line with several calls, cut so that each piece leads to its own. */
  parts?: [text: string, origins: number[]][] | null;
}

const GROUP = 100;
const ROW_PIXELS = 18;

export default function mount(el: HTMLElement, host: Host): () => void {
  const code = element("div", "tg-code");
  code.tabIndex = 0;
  code.ariaLabel = "Source";
  const lazy = new Lazy(code);
  let rows: Row[] = [];
  let openRow: (index: number) => Promise<HTMLElement | undefined>;

  const search = finder("Search the source", (text) =>
    rows.flatMap((row, index) =>
      textOf(row).toLowerCase().includes(text) ? [() => openRow(index)] : [],
    ),
  );
  const save = button("Save", "Save as text", () => {
    host.download("source.txt", "text/plain", `${rows.map(textOf).join("\n")}\n`);
  });
  el.append(element("div", "tg-toolbar", ...search.els, element("span", "tg-spacer"), save), code);

  const revealSelection = async () => {
    const ids = new Set(host.state.selection.origins);
    const index = rows.findIndex((row) => row.origins.some((id) => ids.has(id)));
    const row = index < 0 ? undefined : await openRow(index);
    if (row) reveal(row);
  };
  const newest = newestOnly();
  host.follow(["branch", "branches"], async () => {
    rows = await newest(host.ask<Row[]>("rows", { branch: host.state.branch }));
    const drawn: HTMLElement[] = [];
    lazy.clear();
    const list = lazy.list(rows, GROUP, ROW_PIXELS, (row, index) => (drawn[index] = drawRow(row)));
    openRow = (index) => list.openAt(index).then(() => drawn[index]);
    const empty = element("p", "tg-empty", "No node of this program has an origin.");
    code.replaceChildren(...(rows.length ? list.els : [empty]));
    search.refresh();
    await revealSelection();
  });
  host.follow(["selection"], () => host.isSelectedHere || revealSelection());
  return () => lazy.clear();
}

function textOf({ text, detail }: Row): string {
  return detail ? `${text}  ${detail}` : text;
}

function drawRow({ kind, text, detail, origins, number, parts }: Row): HTMLElement {
  const coloured = (some: string) => (kind === "line" ? colour(splitWords(some), "ir") : some);
  const pieces = (parts ?? [[text, []]]).map(([some, ids]) =>
    ids.length ? linked(element("span", "tg-piece", coloured(some)), ids) : coloured(some),
  );
  const row = element("div", `tg-source-${kind}`);
  if (kind === "line") row.append(element("i", "", String(number)));
  row.append(element("span", "", ...pieces), element("span", "tg-muted", detail));
  if (kind === "node") row.title = `${text}\n${detail}`;
  return origins.length ? linked(row, origins) : row;
}
