// One function, alone or beside its other version, from workbench/python/views/listings.py.
// Put it in a `tg-code` box. Under `tg-inline`, the two versions share one column.

import { count, element, linked } from "../dom";
import type { Lazy, Part } from "../lazy";
import { type Language, changedWords, colour, splitWords } from "./words";
import "./listing.css";

type Kind = "same" | "changed" | "removed" | "added" | "moved" | "fused";
export type Side = [kind: Kind, number: number, text: string, origins: number, nodes: string];
export type Row = [before: Side | null, after: Side | null];

export interface Listing {
  summary: string;
  /** In a preview, some blocks have no rows. */
  blocks: { count: number; isFolded: boolean; rows: Row[] | null }[];
  /** A side's origins are an index into this. */
  origins: number[][];
}

interface Style {
  /** Two columns, or one that holds whichever side there is. */
  isPaired: boolean;
  language?: Language;
  /** Fetches the rows that a preview lacks. */
  whole?: () => Promise<Listing>;
}

const ROW_PIXELS = 20;
const GROUP_ROWS = 20;
const SIGNS: Partial<Record<Kind, string>> = { same: "", moved: "↕", fused: "⊕" };

/** The elements, and a function that unfolds or pages to a row and returns its element. */
export function drawListing(lazy: Lazy, listing: Listing, style: Style) {
  const drawn = new Map<string, HTMLElement>();
  const inner = new Map<number, (row: number) => Promise<void>>();

  const parts = listing.blocks.map(({ count: size, isFolded, rows }, block): Part => {
    const drawFrom = ({ blocks, origins }: Listing) => {
      const list = lazy.list(blocks[block]?.rows ?? [], GROUP_ROWS, ROW_PIXELS, (row, index) => {
        const el = drawRow(row, origins, style);
        drawn.set(String([block, index]), el);
        return el;
      });
      inner.set(block, list.openAt);
      return list.els;
    };
    const draw = () => (rows || !style.whole ? drawFrom(listing) : style.whole().then(drawFrom));
    if (isFolded) return lazy.onPress(count(size, "unchanged line"), draw);
    return lazy.onSight(size * ROW_PIXELS, draw);
  });
  const first = listing.blocks.findIndex((block) => !block.isFolded);
  if (listing.blocks[first]?.rows) void parts[first]?.open();

  const openRow = async (block: number, row: number) => {
    lazy.keepInSight(undefined);
    await parts[block]?.open();
    await inner.get(block)?.(row);
    const el = drawn.get(String([block, row]));
    lazy.keepInSight(el);
    return el;
  };
  return { els: parts.map((part) => part.el), openRow };
}

/** The block and the row of each row that has a side which passes the test. */
export function* findRows(
  listing: Listing,
  test: (side: Side, origins: number[]) => boolean,
): Generator<[block: number, row: number]> {
  for (const [block, { rows }] of listing.blocks.entries()) {
    for (const [index, row] of (rows ?? []).entries()) {
      if (row.some((side) => side && test(side, listing.origins[side[3]] ?? []))) {
        yield [block, index];
      }
    }
  }
}

/** As a unified diff, or as plain text if it is not paired. */
export function listingText(listing: Listing, isPaired: boolean): string {
  const lines = listing.blocks.flatMap(({ rows }) =>
    (rows ?? []).flatMap(([before, after]) => {
      if (!isPaired) return (after ?? before)?.[2] ?? [];
      if (after?.[0] === "same") return ` ${after[2]}`;
      return [...(before ? [`-${before[2]}`] : []), ...(after ? [`+${after[2]}`] : [])];
    }),
  );
  return lines.join("\n");
}

function drawRow([before, after]: Row, origins: number[][], style: Style): HTMLElement {
  const wordsOf = (side: Side | null) => splitWords(side?.[2].trimStart() ?? "");
  const words = [wordsOf(before), wordsOf(after)] as const;
  const isEdited = style.isPaired && before?.[0] === "changed" && after?.[0] === "changed";
  const marks = isEdited ? changedWords(...words) : [];

  const drawSide = (side: Side | null, column: 0 | 1) => {
    if (!side) return element("div", "tg-side tg-absent");
    const [kind, number, text, ids, nodes] = side;
    const code = element("code", "", colour(words[column], style.language ?? "ir", marks[column]));
    // Indentation is a margin, so that a line which wraps stays within its loop.
    code.style.setProperty("--indent", String(text.length - text.trimStart().length));
    const sign = element("i", "", SIGNS[kind] ?? (column ? "+" : "−"));
    sign.title = kind;
    const classes = `tg-side tg-${kind} ${column ? "tg-after" : "tg-before"}`;
    const el = element("div", classes, element("i", "", String(number)), sign, code);
    return linked(el, origins[ids] ?? [], nodes);
  };

  if (style.isPaired)
    return element("div", "tg-row tg-pair", drawSide(before, 0), drawSide(after, 1));
  return element("div", "tg-row", after ? drawSide(after, 1) : drawSide(before, 0));
}
