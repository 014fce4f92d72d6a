// A place for one view at a time, under a row of tabs.

import { chooser, element } from "../dom";
import { icon, iconButton } from "./icons";
import type { Pane } from "./pane";

const MOST_TAB_ROWS = 2;

/** What a slot needs from the workbench that it is part of. */
export interface Surroundings {
  readonly tabs: Pane[];
  readonly slots: Slot[];
  readonly hasSidebar: boolean;
  readonly isSidebarShown: boolean;
  readonly canDock: boolean;
  put(pane: Pane, slot: Slot): void;
  split(slot: Slot): void;
  close(slot: Slot): void;
  dock(pane: Pane): void;
  toggleSidebar(): void;
}

export class Slot {
  readonly el: HTMLElement;
  private readonly tabs = element("div", "tg-tabs");
  private readonly menu = chooser("View", (name) => this.choose(name));
  private readonly steps = chooser("Step", (step) => this.pane.update({ step: Number(step) }));
  private readonly sidebar = iconButton("sidebar", "Show or hide the passes", () =>
    this.around.toggleSidebar(),
  );
  private readonly pin = iconButton("pin", "Pin: stop following the other views", () => {
    this.pane.setPinned(!this.pane.isPinned);
    this.refresh();
  });
  private readonly dock = iconButton("dock", "Dock as a tab", () => this.around.dock(this.pane));
  private readonly split = iconButton("split", "Show another view beside this", () =>
    this.around.split(this),
  );
  private readonly close = iconButton("close", "Close this view", () => this.around.close(this));
  private readonly bar: HTMLElement;
  private readonly watcher = new ResizeObserver(() => this.fit());

  constructor(
    private readonly around: Surroundings,
    public pane: Pane,
  ) {
    const tools = [this.steps, this.pin, this.dock, this.split, this.close];
    this.bar = element(
      "div",
      "tg-bar",
      this.sidebar,
      this.tabs,
      this.menu,
      element("span", "tg-spacer"),
      ...tools,
    );
    this.el = element("div", "tg-slot", this.bar, pane.el);
    this.tabs.role = "tablist";
    this.tabs.onkeydown = (event) => {
      const distance = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!distance) return;
      event.preventDefault();
      const { tabs } = this.around;
      this.choose(tabs.at((tabs.indexOf(this.pane) + distance) % tabs.length)?.info.name);
    };
    this.watcher.observe(this.el);
  }

  refresh(): void {
    const { tabs, slots, hasSidebar, isSidebarShown, canDock } = this.around;
    const hadFocus = this.tabs.contains(document.activeElement);
    this.tabs.replaceChildren(...tabs.map((pane) => this.tab(pane)));
    if (hadFocus) this.tabs.querySelector<HTMLElement>("[aria-selected=true]")?.focus();
    this.menu.replaceChildren(
      ...tabs.map((pane) => new Option(pane.info.title, pane.info.name, false, pane === this.pane)),
    );
    const isFirst = slots[0] === this;
    this.sidebar.hidden = !hasSidebar || !isFirst;
    this.sidebar.ariaExpanded = String(isSidebarShown);
    this.steps.hidden = !this.pane.isPinned && (isSidebarShown || !isFirst);
    this.pin.ariaPressed = String(this.pane.isPinned);
    this.dock.hidden = !canDock;
    this.split.hidden = slots.length >= Math.min(tabs.length, 4);
    this.close.hidden = slots.length < 2;
    this.refreshSteps();
    this.fit();
  }

  refreshSteps(): void {
    if (this.steps.hidden) return;
    const { state, steps } = this.pane.store;
    this.steps.replaceChildren(
      ...steps.map((name, step) => new Option(name, String(step), false, step === state.step)),
    );
  }

  dispose(): void {
    this.watcher.disconnect();
    this.el.remove();
  }

  private tab(pane: Pane): HTMLElement {
    const tab = element("button", "tg-tab", pane.info.title);
    if (pane.isPinned && pane !== this.pane) tab.append(icon("pin"));
    tab.role = "tab";
    tab.ariaSelected = String(pane === this.pane);
    tab.tabIndex = pane === this.pane ? 0 : -1;
    tab.onclick = () => this.choose(pane.info.name);
    return tab;
  }

  private choose(name: string | undefined): void {
    const pane = this.around.tabs.find((each) => each.info.name === name);
    if (pane) this.around.put(pane, this);
  }

  /** Tabs wrap. Where that would take too many rows, they give way to a menu. */
  private fit(): void {
    this.tabs.hidden = false;
    this.menu.hidden = true;
    const rows = new Set([...this.tabs.querySelectorAll("button")].map((tab) => tab.offsetTop));
    const fits = rows.size <= MOST_TAB_ROWS && this.bar.scrollWidth <= this.bar.clientWidth;
    if (this.around.tabs.length < 2 || fits) return;
    this.tabs.hidden = true;
    this.menu.hidden = false;
  }
}
