// One listing. Only the lines in sight are in the page, so its length costs nothing.

import { button, element, linked } from "../../dom";
import type { Selection } from "../../host";

type Kind = "" | "unknown" | "noise" | "elements";
type Line = [html: string, link: number | null, kind: Kind];

export interface Listing {
  /** In the place of the column's usual one. */
  title: string | null;
  summary: string;
  caption: string;
  lines: Line[];
  links: { origins: number[]; nodes: string }[];
}

const LINE_HEIGHT = 16;
const SPARE_LINES = 30; // drawn above and below what is in sight
const EMPTY: Listing = { title: null, summary: "", caption: "", lines: [], links: [] };

export class Column {
  readonly el: HTMLElement;
  private readonly heading = element("b", "");
  private readonly summary = element("span", "tg-muted tg-summary");
  private readonly next = button("", "Go to the next selected lines", () => this.goToNextMatch());
  private readonly sheet = element("div", "tg-sheet");
  private readonly box = element("div", "tg-code", this.sheet);
  private readonly drawn = new Map<number, HTMLElement>();
  private readonly resizes = new ResizeObserver(() => this.draw());
  private listing = EMPTY;
  private lines: Line[] = [];
  private matches: number[] = [];

  constructor(private readonly usualTitle: string) {
    this.el = element("section", "tg-column");
    this.el.append(element("header", "", this.heading, this.summary, this.next), this.box);
    this.box.tabIndex = 0;
    this.box.ariaLabel = this.heading.textContent = usualTitle;
    this.box.onscroll = () => this.draw();
    this.next.hidden = true;
    this.resizes.observe(this.box);
  }

  get title(): string {
    return this.listing.title ?? this.usualTitle;
  }

  close(): void {
    this.resizes.disconnect();
  }

  /** Show a message in the place of any lines. */
  say(message: string, isError = false): void {
    this.show(EMPTY, new Set());
    this.sheet.append(element("p", isError ? "tg-error" : "tg-empty", message));
  }

  show(listing: Listing, hidden: Set<string>): void {
    if (listing !== this.listing) this.box.scrollTo(0, 0);
    this.listing = listing;
    this.box.ariaLabel = this.heading.textContent = this.title;
    this.lines = listing.lines.filter(([, , kind]) => !hidden.has(kind));
    this.summary.textContent = this.summary.title = listing.summary;
    this.next.hidden = true;
    this.sheet.style.height = this.lines.length ? `${String(this.lines.length * LINE_HEIGHT)}px` : "";
    this.sheet.style.minWidth = "";
    this.sheet.replaceChildren();
    this.drawn.clear();
    this.draw();
  }

  /** Find the lines of the selected statements, or failing that, of the selected origins. */
  find(selection: Selection, shouldScroll: boolean): void {
    const [nodes, origins] = [new Set(selection.nodes), new Set(selection.origins)];
    const { links } = this.listing;
    const isOfStatements = selection.nodes.some((key) => key.includes("#"));
    const isWanted = links.map((link) =>
      isOfStatements
        ? link.nodes.split(" ").some((key) => nodes.has(key))
        : !link.nodes.endsWith("def") && link.origins.some((origin) => origins.has(origin)),
    );
    this.matches = this.lines.flatMap(([, link], index) => (link !== null && isWanted[link] ? [index] : []));
    this.el.classList.toggle("tg-by-statement", isOfStatements);
    const count = this.matches.length;
    this.next.hidden = this.lines.length === 0 || (count === 0 && !isOfStatements);
    this.next.disabled = count === 0;
    this.next.textContent = count ? `${count.toLocaleString("en")} selected ↓` : "none selected";
    const [top, bottom] = this.inSight();
    const isInSight = this.matches.some((index) => index >= top && index < bottom);
    if (shouldScroll && !isInSight) this.scrollToLine(this.matches[0]);
  }

  text(): string {
    const scratch = element("div", "");
    scratch.innerHTML = this.lines.map(([html]) => html).join("\n");
    return scratch.textContent;
  }

  private goToNextMatch(): void {
    const [, bottom] = this.inSight();
    this.scrollToLine(this.matches.find((index) => index >= bottom) ?? this.matches[0]);
  }

  private scrollToLine(index: number | undefined): void {
    if (index === undefined) return;
    this.box.scrollTop = index * LINE_HEIGHT - this.box.clientHeight / 4;
    this.draw();
  }

  private inSight(): [number, number] {
    const { scrollTop, clientHeight } = this.box;
    return [Math.ceil(scrollTop / LINE_HEIGHT), Math.floor((scrollTop + clientHeight) / LINE_HEIGHT)];
  }

  /** Lines that stay are left alone, so that they keep the focus and any selected text. */
  private draw(): void {
    const [top, bottom] = this.inSight();
    const first = Math.max(0, top - SPARE_LINES);
    const wanted = this.lines.slice(first, bottom + SPARE_LINES);
    for (const [index, row] of this.drawn) {
      if (index >= first && index < first + wanted.length) continue;
      if (row === document.activeElement) this.box.focus({ preventScroll: true });
      row.remove();
      this.drawn.delete(index);
    }
    let previous: HTMLElement | undefined;
    wanted.forEach((line, offset) => {
      const row = this.drawn.get(first + offset) ?? this.row(line, first + offset);
      const following = previous ? previous.nextSibling : this.sheet.firstChild;
      if (row !== following) this.sheet.insertBefore(row, following);
      this.drawn.set(first + offset, (previous = row));
    });
    // Never narrower than before, or scrolling down would also scroll sideways.
    const { scrollWidth, clientWidth } = this.box;
    if (scrollWidth > clientWidth) this.sheet.style.minWidth = `${String(scrollWidth)}px`;
  }

  private row([html, number, kind]: Line, index: number): HTMLElement {
    const row = element("div", kind ? `tg-line tg-${kind}` : "tg-line");
    row.innerHTML = html;
    row.style.top = `${String(index * LINE_HEIGHT)}px`;
    if (kind === "unknown") row.title = "This line has no known origin.";
    const link = number === null ? undefined : this.listing.links[number];
    if (link) return linked(row, link.origins, link.nodes);
    return kind === "unknown" ? linked(row, []) : row;
  }
}
