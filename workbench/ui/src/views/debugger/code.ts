// The bytecode, with the breakpoints and the instruction at which the debugger stands.

import { element, linked, reveal } from "../../dom";
import { Lazy } from "../../lazy";
import { colour, splitWords } from "../../listing/words";
import type { Line, Site, Stop } from "./answers";

const GROUP_LINES = 40;
const LINE_PIXELS = 16;

const keyOf = ([fn, position]: Line | [string, number | null]) => `${fn}:${String(position)}`;

export class Code {
  readonly el = element("div", "tg-code tg-debug-code");
  private readonly lazy = new Lazy(this.el);
  private readonly drawn = new Map<string, HTMLElement>();
  private lines: Line[] = [];
  private openAt: ((index: number) => Promise<void>) | undefined;
  private breakpoints = new Set<string>();
  private signs = new Map<string, [sign: string, meaning: string]>();
  private current = "";

  constructor(private readonly setBreak: (site: Site, isOn: boolean) => void) {
    this.el.tabIndex = 0;
    this.el.role = "group";
    this.el.ariaLabel = "Bytecode. Up and Down choose a line, and B sets a breakpoint on it.";
  }

  show(lines: Line[]): void {
    if (lines === this.lines) return;
    this.lines = lines;
    this.lazy.clear();
    this.drawn.clear();
    const list = this.lazy.list(lines, GROUP_LINES, LINE_PIXELS, (line) => this.draw(line));
    this.openAt = list.openAt;
    this.el.replaceChildren(...list.els);
  }

  mark({ breakpoints, stack, frame, status, nan }: Stop): void {
    this.breakpoints = new Set(breakpoints.map(keyOf));
    this.signs = new Map(stack.map((site) => [keyOf(site), ["▷", "A call that is under way"]]));
    if (nan) this.signs.set(keyOf(nan.site), ["!", "This wrote the NaN"]);
    const next: [string, string] = status === "error" ? ["✗", "This failed"] : ["▶", "Runs next"];
    if (stack[0]) this.signs.set(keyOf(stack[0]), next);
    this.current = stack[frame] ? keyOf(stack[frame]) : "";
    for (const [key, row] of this.drawn) this.markRow(key, row);
  }

  async revealCurrent(): Promise<void> {
    await this.revealFirst((line) => keyOf(line) === this.current);
  }

  async revealOrigins(origins: number[]): Promise<void> {
    await this.revealFirst((line) => line[3].some((origin) => origins.includes(origin)));
  }

  private async revealFirst(test: (line: Line) => boolean): Promise<void> {
    const index = this.lines.findIndex(test);
    const line = this.lines[index];
    if (!line) return;
    await this.openAt?.(index);
    const row = this.drawn.get(keyOf(line));
    if (row) reveal(row);
  }

  private draw(line: Line): HTMLElement {
    const [fn, position, text, origins] = line;
    if (position === null) return element("div", "tg-line tg-debug-heading", text);
    const key = keyOf(line);
    const toggle = (event: Event) => {
      event.preventDefault(); // or the frame would select the line as well
      this.setBreak([fn, position], !this.breakpoints.has(key));
    };
    const margin = element("span", "tg-debug-margin", String(position));
    margin.role = "checkbox";
    margin.ariaLabel = margin.title = `Breakpoint at ${key}`;
    margin.onclick = toggle;
    const code = element("span", "", colour(splitWords(text), "ir"));
    const row = element("div", "tg-debug-line", margin, element("span", "tg-debug-sign"), code);
    row.tabIndex = -1;
    row.onkeydown = (event) => {
      if (event.key === "b" && !event.ctrlKey && !event.metaKey && !event.altKey) toggle(event);
    };
    this.drawn.set(key, row);
    this.markRow(key, row);
    return linked(row, origins);
  }

  private markRow(key: string, row: HTMLElement): void {
    const [margin, sign] = row.children as unknown as [HTMLElement, HTMLElement];
    margin.ariaChecked = String(this.breakpoints.has(key));
    [sign.textContent, sign.title] = this.signs.get(key) ?? ["", ""];
    row.ariaCurrent = key === this.current ? "step" : null;
  }
}
