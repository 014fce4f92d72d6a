// The arrangement: the pipeline in a sidebar, slots for the other views, and a status line.

import { element } from "../dom";
import type { Link, Opening } from "./link";
import { Pane } from "./pane";
import { Slot, type Surroundings } from "./slot";
import { exportButton, statusLine } from "./status";
import { NOTHING } from "./store";

const TYPING = "input:not([type=checkbox]), select, textarea, [contenteditable]";

export class Workbench implements Surroundings {
  readonly el: HTMLElement;
  readonly tabs: Pane[] = [];
  readonly slots: Slot[] = [];
  readonly canDock: boolean;
  private readonly panes: Pane[];
  private readonly pipeline: Pane | undefined;
  private readonly sidebar = element("div", "tg-sidebar");
  private readonly main = element("div", "tg-slots");
  /** The slot in which the user last chose a view. Another view opens there. */
  private active: Slot | undefined;

  constructor(
    private readonly link: Link,
    private readonly opening: Opening,
    names: string[] | undefined,
    isInCell: boolean,
  ) {
    this.canDock = isInCell && "tensorglassLab" in document.body.dataset;
    this.panes = opening.views
      .filter((info) => !(link.isOffline && info.needsKernel))
      .map((info) => {
        const show = (name: string, intent?: string) => this.show(name, pane, intent);
        const pane: Pane = new Pane(info, link, show, () => this.slotOf(pane)?.refreshSteps());
        return pane;
      });
    const shown = names?.flatMap((name) => this.named(name) ?? []) ?? this.panes;
    this.pipeline = shown.find((pane) => pane.info.name === "pipeline");
    this.tabs.push(...shown.filter((pane) => pane !== this.pipeline));
    this.sidebar.hidden = !this.pipeline;
    if (this.pipeline) this.sidebar.append(this.pipeline.el);

    const status = element("div", "tg-status", statusLine(link));
    const limits = element("span", "tg-muted", "Exported: what-ifs and checks need a kernel");
    status.append(...(link.isOffline ? [limits] : exportButton(link)));
    this.el = element(
      "div",
      "tg-frame",
      element("div", "tg-body", this.sidebar, this.main),
      status,
    );
    this.el.tabIndex = -1;
    this.el.onkeydown = (event) => this.onKey(event);
  }

  get hasSidebar(): boolean {
    return this.pipeline !== undefined;
  }

  get isSidebarShown(): boolean {
    return !this.sidebar.hidden;
  }

  /** Call once the element is in the page, where the views can measure themselves. */
  start(): void {
    this.pipeline?.setVisible(true);
    if (this.tabs[0]) this.addSlot(this.tabs[0], 0);
  }

  put(pane: Pane, slot: Slot): void {
    this.active = slot;
    const [old, other] = [slot.pane, this.slotOf(pane)];
    if (old === pane) return;
    // Were the focus to vanish with the old view, the keys would go to the notebook.
    if (old.el.contains(document.activeElement)) this.el.focus({ preventScroll: true });
    slot.pane = pane;
    if (pane.el.parentElement !== slot.el) slot.el.append(pane.el);
    if (other) {
      other.pane = old;
      other.el.append(old.el);
    } else old.setVisible(false);
    pane.setVisible(true);
    this.refresh();
  }

  split(slot: Slot): void {
    const next = this.tabs.indexOf(slot.pane);
    const inTurn = [...this.tabs.slice(next), ...this.tabs.slice(0, next)];
    const pane = inTurn.find((each) => !this.slotOf(each));
    if (pane) this.addSlot(pane, this.slots.indexOf(slot) + 1);
  }

  close(slot: Slot): void {
    this.el.focus({ preventScroll: true });
    this.slots.splice(this.slots.indexOf(slot), 1);
    slot.pane.setVisible(false);
    slot.dispose();
    this.active = this.slots.at(-1);
    this.refresh();
  }

  dock({ info }: Pane): void {
    const detail = { session: this.opening.session, view: info.name };
    this.el.dispatchEvent(new CustomEvent("tensorglass:dock", { bubbles: true, detail }));
  }

  toggleSidebar(): void {
    this.sidebar.hidden = !this.sidebar.hidden;
    this.refresh();
  }

  dispose(): void {
    for (const each of [...this.panes, ...this.slots]) each.dispose();
  }

  private show(name: string, caller: Pane, intent?: string): void {
    const pane = this.named(name);
    if (!pane || pane.info.name === "pipeline") return;
    if (!this.tabs.includes(pane)) this.tabs.push(pane);
    if (!this.slotOf(pane)) {
      // Where there is a choice, the view that asks stays in sight.
      const slot = [this.active, ...this.slots].find((each) => each && each.pane !== caller);
      const target = slot ?? this.slots[0];
      if (target) this.put(pane, target);
      else this.addSlot(pane, 0);
    }
    if (intent) void pane.tell(intent);
  }

  private addSlot(pane: Pane, position: number): void {
    this.active = new Slot(this, pane);
    this.main.insertBefore(this.active.el, this.slots[position]?.el ?? null);
    this.slots.splice(position, 0, this.active);
    pane.setVisible(true);
    this.refresh();
  }

  private refresh(): void {
    for (const slot of this.slots) slot.refresh();
  }

  private named(name: string): Pane | undefined {
    return this.panes.find((pane) => pane.info.name === name);
  }

  private slotOf(pane: Pane): Slot | undefined {
    return this.slots.find((slot) => slot.pane === pane);
  }

  private onKey(event: KeyboardEvent): void {
    const { key, target } = event;
    // Keys that a view has used must not act on the notebook's cells as well.
    if (event.defaultPrevented) {
      event.stopPropagation();
      return;
    }
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (!(target instanceof Element) || target.closest(TYPING)) return;
    const pinned = this.slots.find((slot) => slot.el.contains(target) && slot.pane.isPinned)?.pane;
    const { store } = pinned ?? this.link;
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (key === "Escape") store.update({ selection: NOTHING });
    else if (!direction) return;
    else if (pinned || !this.pipeline?.offerStep(direction)) {
      store.update({ step: store.state.step + direction });
    }
    event.preventDefault();
    event.stopPropagation();
  }
}
