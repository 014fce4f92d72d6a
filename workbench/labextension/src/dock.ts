// The tabs that are docked beside notebooks and models.

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { WidgetTracker } from "@jupyterlab/apputils";
import type { IDocumentWidget } from "@jupyterlab/docregistry";
import { UUID } from "@lumino/coreutils";
import type { Widget } from "@lumino/widgets";

import { button, element, icon, notice } from "./dom";
import type { Link } from "./link";
import { Tab } from "./tab";

/** All that is needed to open a tab again after the page is reloaded. */
export type Place = Record<"key" | "path" | "compilation" | "view" | "label", string>;

export class Dock {
  readonly tracker = new WidgetTracker<Tab>({ namespace: "tensorglass-tabs" });
  private readonly owners = new Map<Link, IDocumentWidget>();

  constructor(private readonly shell: JupyterFrontEnd.IShell) {}

  /** A notebook or a model, whose tabs close with it. */
  addOwner(owner: IDocumentWidget, link: Link): void {
    this.owners.set(link, owner);
    owner.context.pathChanged.connect(() => {
      for (const tab of this.tabsOf(link)) void this.tracker.save(tab);
    });
    owner.disposed.connect(() => {
      for (const tab of this.tabsOf(link)) tab.dispose();
      this.owners.delete(link);
    });
  }

  linkOf(widget: Widget | null): Link | undefined {
    if (widget instanceof Tab) return widget.link;
    return this.findLink((owner) => owner === widget);
  }

  findLink(isOwner: (owner: IDocumentWidget) => boolean): Link | undefined {
    return [...this.owners].find(([, owner]) => isOwner(owner))?.[0];
  }

  /** Whether a tab, docked or a model's own, shows the compilation. */
  isShown(link: Link, id: string): boolean {
    const tabs = [...this.tabsOf(link), this.owners.get(link)?.content];
    return tabs.some((tab) => tab instanceof Tab && tab.compilation === id && tab.isVisible);
  }

  /** Show a view, or all if none is named, in the tab that has it or in a new one. */
  open(link: Link, compilation: string, view?: string, title = "Workbench"): void {
    const siblings = this.tabsOf(link);
    let tab = siblings.find((each) => each.compilation === compilation && each.view === view);
    if (!tab) {
      const label = `${title}: ${link.find(compilation)?.title ?? ""}`;
      tab = this.create(link, { key: UUID.uuid4(), compilation, view: view ?? "", label });
      const ref = siblings.at(-1)?.id ?? this.owners.get(link)?.id;
      this.shell.add(tab, "main", { mode: siblings.length ? "tab-after" : "split-right", ref });
    }
    this.shell.activateById(tab.id);
  }

  restore(place: Place): void {
    const link = this.findLink((owner) => owner.context.path === place.path);
    if (!link) throw new Error(`${place.path} is not open.`);
    this.shell.add(this.create(link, place), "main", { activate: false });
  }

  placeOf(tab: Tab): Place {
    const path = this.owners.get(tab.link)?.context.path ?? "";
    const { id, compilation, view = "", title } = tab;
    return { key: id.replace("tensorglass-", ""), path, compilation, view, label: title.label };
  }

  private create(link: Link, { key, compilation, view, label }: Omit<Place, "path">): Tab {
    const tab: Tab = new Tab(link, view || undefined, () => this.staleNotice(tab));
    tab.id = `tensorglass-${key}`;
    Object.assign(tab.title, { label, caption: label, icon, closable: true });
    tab.showCompilation(compilation);
    void this.tracker.add(tab);
    return tab;
  }

  private staleNotice(tab: Tab): HTMLElement {
    const reason = "The kernel was restarted or stopped, or the compilation was dropped.";
    const newest = tab.link.compilations[0];
    const showNewest = () => {
      tab.showCompilation(newest?.id ?? "");
      tab.title.label = tab.title.label.replace(/: .*/s, () => `: ${newest?.title ?? ""}`);
      void this.tracker.save(tab);
    };
    const remedy = newest
      ? button("tgl-button", showNewest, `Show the newest: ${newest.title}`)
      : element("p", "", "Run the cell again.");
    return notice("This compilation is gone", element("p", "", reason), remedy);
  }

  private tabsOf(link: Link): Tab[] {
    return this.tracker.filter((tab) => tab.link === link);
  }
}
