// The functions of one step, each fetched and drawn when the reader comes to it.

import { count, element } from "../../dom";
import type { Host } from "../../host";
import type { Lazy } from "../../lazy";
import { type Listing, type Row, drawListing } from "../../listing";

export interface Place {
  branch: number;
  step: number;
  compare: number | null;
}

export interface Entry {
  name: string;
  status: "changed" | "added" | "removed" | "unchanged";
  /** Where to ask for the listing. An unchanged function is the right side of an earlier one. */
  holder: Place;
  preview?: Listing;
}

export interface Page {
  sides: { step: string; branch: string; options: string }[];
  sizes: [before: number, after: number];
  functions: Entry[];
}

type OpenRow = ReturnType<typeof drawListing>["openRow"];

const GROUP = 8;
const FUNCTION_PIXELS = 400;
const BLOCK_ROWS = 20; // as in views/listings.py, so that a preview and the whole have the same blocks

export class Sheet {
  readonly els: HTMLElement[] = [];
  private readonly listings = new Map<Entry, Promise<Listing>>();
  private readonly outer = new Map<Entry, () => Promise<void>>();
  private readonly bodies = new Map<Entry, () => Promise<void>>();
  private readonly rows = new Map<Entry, OpenRow>();

  constructor(
    private readonly host: Host,
    private readonly lazy: Lazy,
    readonly entries: Entry[],
  ) {
    const changed = entries.filter((entry) => entry.status !== "unchanged");
    const rest = entries.slice(changed.length);
    const shown = this.list(changed.length ? changed : rest);
    this.els.push(...shown);
    if (changed.length && rest.length) {
      const fold = lazy.onPress(count(rest.length, "unchanged function"), () => this.list(rest));
      const open = async (entry: Entry) => {
        await fold.open();
        await this.outer.get(entry)?.();
      };
      for (const entry of rest) this.outer.set(entry, () => open(entry));
      this.els.push(fold.el);
    }
  }

  listing(entry: Entry): Promise<Listing> {
    let listing = this.listings.get(entry);
    if (!listing) {
      const asked = this.host.ask<Listing>("listing", { ...entry.holder, name: entry.name });
      listing = entry.status === "unchanged" ? asked.then(rightSide) : asked;
      this.listings.set(entry, listing);
    }
    return listing;
  }

  /** Unfold and page as far as a row of a function's listing. */
  async openRow(entry: Entry, block: number, row: number): Promise<HTMLElement | undefined> {
    await this.outer.get(entry)?.();
    await this.bodies.get(entry)?.();
    return this.rows.get(entry)?.(block, row);
  }

  private list(entries: Entry[]): HTMLElement[] {
    const list = this.lazy.list(entries, GROUP, FUNCTION_PIXELS, (entry) => this.section(entry));
    entries.forEach((entry, index) => this.outer.set(entry, () => list.openAt(index)));
    return list.els;
  }

  private section(entry: Entry): HTMLElement {
    const note = element("span", "tg-muted", entry.status);
    const draw = (listing: Listing) => {
      const isPaired = entry.status === "changed";
      const isPlain = isPaired || entry.name.startsWith("(");
      note.textContent = isPlain ? listing.summary : `${entry.status}, ${listing.summary}`;
      const drawn = drawListing(this.lazy, listing, { isPaired, whole: () => this.listing(entry) });
      this.rows.set(entry, drawn.openRow);
      return drawn.els;
    };
    const { preview } = entry;
    const body = this.lazy.onSight(FUNCTION_PIXELS, () =>
      preview ? draw(preview) : this.listing(entry).then(draw),
    );
    if (preview) void body.open();
    this.bodies.set(entry, () => body.open());
    const heading = element("div", "tg-function", element("b", "", entry.name), note);
    return element("section", "", heading, body.el);
  }
}

/** The function as it stood after a step, with no trace of what that step did to it. */
function rightSide({ blocks, origins }: Listing): Listing {
  const rows = blocks
    .flatMap((block) => block.rows ?? [])
    .flatMap(([, after]): Row[] =>
      after ? [[null, ["same", after[1], after[2], after[3], after[4]]]] : [],
    );
  const regrouped = [];
  for (let start = 0; start < rows.length; start += BLOCK_ROWS) {
    const some = rows.slice(start, start + BLOCK_ROWS);
    regrouped.push({ count: some.length, isFolded: false, rows: some });
  }
  return { summary: count(rows.length, "line"), blocks: regrouped, origins };
}
