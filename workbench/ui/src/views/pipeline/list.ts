// The passes of one branch, as a tree: each opens into its rewrites.

import { element, reveal } from "../../dom";
import type { Host } from "../../host";
import { Lazy } from "../../lazy";
import { type Note, type Step, noteRow, passRow } from "./rows";

export interface Filter {
  text: string;
  hidesUnchanged: boolean;
}

const NOTE_GROUP = 100;
const NOTE_PIXELS = 18;
let listCount = 0;

export class PassList {
  readonly el = element("div", "tg-passes");
  rows: HTMLElement[] = [];
  steps: Step[] = [];
  private readonly lazy = new Lazy(this.el);
  private readonly id = `tg-current-${String(Date.now())}-${String(listCount++)}`;
  private readonly expanded = new Map<number, HTMLElement>();
  private filter: Filter = { text: "", hidesUnchanged: false };
  private outputs: HTMLElement[] = [];
  /** The row that the keys act on, where that is not the current step's own. */
  private cursor: HTMLElement | null = null;

  constructor(private readonly host: Host) {
    this.el.role = "tree";
    this.el.ariaLabel = "Passes";
    this.el.tabIndex = 0;
    this.el.setAttribute("aria-activedescendant", this.id);
    this.el.addEventListener("keydown", (event) => this.onKey(event));
  }

  draw(steps: Step[]): void {
    const branch = this.host.branches[this.host.state.branch];
    if (!branch) return;
    this.steps = steps.slice(0, branch.steps.length);
    this.rows = this.steps.map((step, index) => {
      const row = passRow(branch.steps[index] ?? "", step);
      row.onclick = ({ target }) => {
        this.choose(null, index);
        if (target === row.firstChild) this.toggle(index);
      };
      row.ondblclick = ({ target }) => {
        if (target !== row.firstChild) this.toggle(index);
      };
      return row;
    });
    this.lazy.clear();
    this.expanded.clear();
    this.cursor = null;
    const isDone = !branch.isRunning && !branch.failure;
    this.outputs = isDone ? ["LLVM IR", "Assembly", "Bytecode"].map((n) => this.outputRow(n)) : [];
    this.el.replaceChildren(...this.rows, ...this.outputs);
    if (branch.isRunning) this.el.append(element("div", "tg-running tg-muted", "Compiling…"));
    if (branch.failure) {
      const title = element("b", "", `✗ ${branch.failure.name} failed\n`);
      this.el.append(element("div", "tg-error tg-failure", title, branch.failure.message));
    }
    this.refresh();
    if (branch.failure) this.el.scrollTop = this.el.scrollHeight;
  }

  setFilter(filter: Filter): void {
    this.filter = filter;
    this.refresh();
  }

  /** Show which rows pass the filter, and which is current. That one is never hidden. */
  refresh(): void {
    const { step } = this.host.state;
    if (this.cursor?.dataset.step !== String(step)) this.cursor = null;
    this.rows.forEach((row, index) => {
      row.hidden = !this.passes(index) && index !== step;
      row.ariaSelected = String(index === step);
      const notes = this.expanded.get(index);
      if (notes) notes.hidden = row.hidden;
    });
    for (const row of this.outputs) row.hidden = !this.matches(row.textContent);
    this.el.querySelector(`#${this.id}`)?.removeAttribute("id");
    this.el.querySelector(".tg-cursor")?.classList.remove("tg-cursor");
    this.cursor?.classList.add("tg-cursor");
    const current = this.cursor ?? this.rows[step];
    if (current) current.id = this.id;
    // After the other views have drawn, so that the page is laid out only once.
    requestAnimationFrame(() => {
      if (current) reveal(current, "nearest");
    });
    // The diff fetches the next and the previous step itself, but a filter skips some.
    for (const next of [this.neighbour(1), this.neighbour(-1)]) {
      if (next === undefined || Math.abs(next - step) === 1) continue;
      const { branch, compare } = this.host.state;
      this.host.prefetch("page", { branch, step: next, compare }, "diff");
    }
  }

  /** Go to the next or the previous pass that the filter lets through. */
  move(direction: number): void {
    const step = this.neighbour(direction);
    if (step !== undefined) this.choose(null, step);
  }

  /** Go to the first pass that the filter lets through, or to the last. */
  jump(end: 0 | -1): void {
    const step = [...this.steps.keys()].filter((index) => this.passes(index)).at(end);
    if (step !== undefined) this.choose(null, step);
  }

  dispose(): void {
    this.lazy.clear();
  }

  private neighbour(direction: number): number | undefined {
    const ahead = [...this.steps.keys()].filter(
      (index) => (index - this.host.state.step) * direction > 0 && this.passes(index),
    );
    return ahead.at(direction > 0 ? 0 : -1);
  }

  private passes(index: number): boolean {
    const step = this.steps[index];
    if (!step || (this.filter.hidesUnchanged && !step.isChanged)) return false;
    const name = this.host.branches[this.host.state.branch]?.steps[index] ?? "";
    return [name, ...step.rules].some((text) => this.matches(text));
  }

  private matches(text: string): boolean {
    return text.toLowerCase().includes(this.filter.text.toLowerCase());
  }

  private choose(cursor: HTMLElement | null, step: number): void {
    this.cursor = cursor;
    if (cursor) cursor.dataset.step = String(step);
    this.host.update({ step });
    this.refresh();
  }

  private toggle(step: number): void {
    const row = this.rows[step];
    if (!row?.ariaExpanded) return;
    const open = this.expanded.get(step);
    row.ariaExpanded = String(!open);
    if (open) {
      open.remove();
      this.expanded.delete(step);
      this.choose(null, step);
      return;
    }
    const group = element("div", "");
    group.role = "group";
    row.after(group);
    this.expanded.set(step, group);
    this.host.attempt(async () => {
      const notes = await this.host.ask<Note[]>("notes", { branch: this.host.state.branch, step });
      const list = this.lazy.list(notes, NOTE_GROUP, NOTE_PIXELS, (note) => {
        const el = noteRow(note);
        el.onclick = (event) => {
          event.preventDefault();
          this.choose(el, step);
          this.host.update({ function: null, selection: { origins: note.origins, nodes: [] } });
          this.host.show("diff");
        };
        return el;
      });
      group.append(...list.els);
    });
  }

  private outputRow(name: string): HTMLElement {
    const row = element("div", "tg-pass tg-output", element("span", ""), element("span", "", name));
    row.role = "treeitem";
    row.onclick = () => {
      this.choose(row, this.steps.length - 1);
      if (name !== "Bytecode") {
        this.host.show("loops", name === "Assembly" ? "asm" : "llvm");
        return;
      }
      // The last step's diff opens with the bytecode.
      this.host.update({ function: null, compare: null });
      this.host.show("diff");
    };
    return row;
  }

  private onKey(event: KeyboardEvent): void {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { step } = this.host.state;
    const distance = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (distance) {
      const all = [...this.el.querySelectorAll<HTMLElement>("[role=treeitem]")];
      const shown = all.filter((row) => !row.closest("[hidden]"));
      const current = this.cursor ?? this.rows[step];
      if (current) shown[shown.indexOf(current) + distance]?.click();
    } else if (event.key === "Home" || event.key === "End") this.jump(event.key === "End" ? -1 : 0);
    else if (event.key === "Enter" || event.key === " ") this.toggle(step);
    else return;
    event.preventDefault();
  }
}
