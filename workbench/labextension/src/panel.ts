// The side panel: the compilations of the active notebook, pass by pass.

import { closeIcon } from "@jupyterlab/ui-components";
import { Widget } from "@lumino/widgets";

import { button, element, icon } from "./dom";
import type { Compilation, Link, ViewInfo } from "./link";

export interface Actions {
  dock(link: Link, id: string, view?: string): void;
  goTo(link: Link, id: string, step: number): void;
  drop(link: Link, id: string): void;
  openExample(): void;
}

export class SidePanel extends Widget {
  private link: Link | null = null;
  private views: ViewInfo[] = [];
  private newest = "";
  private unfolded = "";
  private readonly header = element("header", "");
  private readonly list = element("div", "tgl-list");

  constructor(private readonly actions: Actions) {
    super();
    this.id = "tensorglass-panel";
    this.title.icon = icon;
    this.title.caption = "Tensorglass";
    this.addClass("tgl-panel");
    this.node.append(this.header, this.list);
    this.node.onkeydown = (event) => this.moveFocus(event);
  }

  /** The compilation that commands act on. */
  get current(): { link: Link; id: string } | null {
    const { link, unfolded, newest } = this;
    return link && newest ? { link, id: unfolded || newest } : null;
  }

  follow(link: Link | null): void {
    if (link === this.link) return;
    this.link?.changed.disconnect(this.refresh);
    this.link = link;
    link?.changed.connect(this.refresh);
    this.refresh();
  }

  protected override onAfterShow(): void {
    this.refresh();
  }

  protected override onActivateRequest(): void {
    this.list.querySelector("button")?.focus();
  }

  private readonly refresh = (): void => {
    const newest = this.link?.compilations[0]?.id ?? "";
    const isGone = this.unfolded !== "" && !this.link?.find(this.unfolded);
    if (newest !== this.newest || isGone) this.unfolded = this.newest = newest;
    if (this.link && newest && this.isVisible) void this.learnViews(this.link);
    this.update();
  };

  private async learnViews(link: Link): Promise<void> {
    this.views = await link.views().catch(() => []);
    this.update();
  }

  /** Everything is drawn anew, so focus is carried over by the key of its button. */
  protected override onUpdateRequest(): void {
    if (!this.isVisible) return;
    const { link } = this;
    const focused = this.buttons().find((each) => each === document.activeElement)?.dataset.key;
    const entries = link?.compilations.map((each) => this.entry(link, each)) ?? [];
    this.header.replaceChildren(element("h2", "", "Compilations"));
    if (link) this.header.append(element("span", "tgl-name tgl-muted", link.context.name));
    if (link && entries.length > 1) {
      const dropAll = () => link.compilations.forEach(({ id }) => this.actions.drop(link, id));
      this.header.append(keyed("all", button("tgl-button", dropAll, "Drop all")));
    }
    this.list.replaceChildren(...(entries.length ? entries : [this.emptyState()]));
    if (focused === undefined) return;
    const buttons = this.buttons();
    (buttons.find((each) => each.dataset.key === focused) ?? buttons[0])?.focus();
  }

  private entry(link: Link, compilation: Compilation): HTMLElement {
    const { id, title, cell, failure } = compilation;
    const isUnfolded = id === this.unfolded;
    const toggle = () => {
      this.unfolded = isUnfolded ? "" : id;
      this.update();
    };
    const heading = button(
      "tgl-heading",
      toggle,
      element("b", "tgl-name", title),
      element("span", "tgl-figure", cell === null ? "" : `[${String(cell)}]`),
      element("span", failure ? "tgl-status tgl-bad" : "tgl-status", statusOf(compilation)),
    );
    heading.ariaExpanded = String(isUnfolded);
    heading.title = `${title}, for ${compilation.target}`;
    const drop = button("tgl-drop", () => this.actions.drop(link, id), closeIcon.element());
    drop.ariaLabel = drop.title = "Drop this compilation, to free its memory";
    const top = element("div", "tgl-top", keyed(id, heading), keyed(`${id} drop`, drop));
    const entry = element("section", "tgl-entry", top);
    if (isUnfolded) entry.append(this.docks(link, compilation), ...this.steps(link, compilation));
    return entry;
  }

  private docks(link: Link, { id, isRunning }: Compilation): HTMLElement {
    const buttons = [{ name: undefined, title: "All views" }, ...this.views].map((view) => {
      const made = button("tgl-button", () => this.actions.dock(link, id, view.name), view.title);
      made.title = "Open in a tab";
      made.disabled = isRunning;
      return keyed(`${id} ${view.title}`, made);
    });
    return element("div", "tgl-docks", ...buttons);
  }

  private steps(link: Link, compilation: Compilation): HTMLElement[] {
    const { id, steps, failure, isRunning } = compilation;
    const rows: HTMLElement[] = steps.map(({ name, seconds }, index) => {
      const row = button(
        "tgl-step",
        () => this.actions.goTo(link, id, index),
        element("span", "tgl-name", name),
        element("span", "tgl-figure", duration(seconds)),
      );
      if (index === compilation.step && !isRunning) row.ariaCurrent = "step";
      return keyed(`${id} ${String(index)}`, row);
    });
    if (isRunning) rows.push(element("progress", ""));
    if (failure) rows.push(element("pre", "tgl-error", `${failure.name}: ${failure.message}`));
    return rows;
  }

  private emptyState(): HTMLElement {
    const { link } = this;
    const text = !link
      ? "Open a notebook to follow its compilations, or double-click an .onnx or .tgir file."
      : link.isWaiting
        ? "Waiting for the kernel…"
        : "Nothing yet. Each tg.compile, tg.trace and tg.explore appears here as it runs.";
    const example = button("tgl-button", () => this.actions.openExample(), "Open the example");
    return element("div", "tgl-empty", element("p", "", text), keyed("example", example));
  }

  private buttons(): HTMLButtonElement[] {
    return [...this.node.querySelectorAll<HTMLButtonElement>("button:enabled")];
  }

  private moveFocus(event: KeyboardEvent): void {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const rows = this.buttons().filter((each) => each.matches(".tgl-heading, .tgl-step"));
    const here = rows.indexOf(event.target as HTMLButtonElement);
    if (move === undefined || here < 0) return;
    event.preventDefault();
    rows[here + move]?.focus();
  }
}

function keyed(key: string, made: HTMLButtonElement): HTMLButtonElement {
  made.dataset.key = key;
  return made;
}

function statusOf({ steps, branches, failure, isRunning }: Compilation): string {
  if (failure) return `✕ Failed in ${failure.name}`;
  const passes = `${String(steps.length)} ${steps.length === 1 ? "pass" : "passes"}`;
  if (isRunning) return `Compiling… ${passes} done`;
  const time = duration(steps.reduce((sum, step) => sum + step.seconds, 0));
  return [passes, time, ...(branches > 1 ? [`${String(branches)} branches`] : [])].join(" · ");
}

function duration(seconds: number): string {
  if (seconds >= 1) return `${seconds.toFixed(1)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}
