// One view, and the host that it sees.

import { download, element, messageOf } from "../dom";
import type { Host, Mount, Selection, State, Topic } from "../host";
import type { Link, ViewInfo } from "./link";
import { linkSelection } from "./marks";
import { Store } from "./store";

interface Follower {
  keys: Topic[];
  draw: () => unknown;
  isStale: boolean;
}

export class Pane implements Host {
  readonly el: HTMLElement;
  readonly download = download;
  private readonly body = element("div", "tg-view");
  private readonly problem = element("div", "tg-error");
  private readonly followers: Follower[] = [];
  private readonly cleanUps: (() => void)[] = [];
  private pinned: Store | null = null;
  private isVisible = false;
  private mounted: Promise<void> | null = null;
  private ownSelection: Selection | null = null;
  private pending = 0;

  constructor(
    readonly info: ViewInfo,
    private readonly link: Link,
    readonly show: (view: string, intent?: string) => void,
    private readonly onChange: () => void,
  ) {
    this.el = element("div", "tg-pane", this.problem, this.body);
    this.el.dataset.view = info.name;
    this.el.role = "region";
    this.el.ariaLabel = info.title;
    this.body.classList.add(`tg-view-${info.name}`);
    this.problem.role = "alert";
    this.cleanUps.push(
      link.store.listen((changed) => {
        if (!this.pinned) this.notice(changed);
        else if (changed.includes("branches")) this.pinned.setBranches(link.store.branches);
      }),
    );
  }

  get store(): Store {
    return this.pinned ?? this.link.store;
  }
  get state() {
    return this.store.state;
  }
  get branches() {
    return this.store.branches;
  }
  get isOffline() {
    return this.link.isOffline;
  }
  get isSelectedHere() {
    return this.state.selection === this.ownSelection;
  }
  get isPinned() {
    return this.pinned !== null;
  }

  update(change: Partial<State>): void {
    if (change.selection) this.ownSelection = change.selection;
    this.store.update(change);
  }

  attempt(work: () => unknown): void {
    this.problem.textContent = "";
    void this.guard(work);
  }

  prefetch(request: string, params: object, view = this.info.name): void {
    // Not before the paint that the user is waiting for.
    requestAnimationFrame(() => setTimeout(() => this.link.prefetch(view, request, params)));
  }

  follow(keys: Topic[], draw: () => unknown): void {
    const follower = { keys, draw, isStale: false };
    this.followers.push(follower);
    void this.guard(draw);
  }

  ask<T>(request: string, params: object, view = this.info.name): Promise<T> {
    return this.awaiting(this.link.ask<T>(view, request, params));
  }

  askAtOnce<T>(request: string, params: object): Promise<T> {
    return this.awaiting(this.link.askAtOnce<T>(this.info.name, request, params));
  }

  asset(name: string): Promise<string> {
    return this.awaiting(this.link.asset(name));
  }

  /** Send the view an event, once it is there to hear it. */
  async tell(intent: string): Promise<void> {
    await this.mounted;
    this.body.dispatchEvent(new CustomEvent("tensorglass:intent", { detail: intent }));
  }

  /** Offer the view a step forwards or back. Returns whether it took it. */
  offerStep(direction: number): boolean {
    const offer = new CustomEvent("tensorglass:step", { detail: direction, cancelable: true });
    return !this.body.dispatchEvent(offer);
  }

  /** A pinned view keeps a state of its own, which starts as a copy of the linked one. */
  setPinned(isPinned: boolean): void {
    const before = this.state;
    this.pinned = isPinned ? new Store() : null;
    this.pinned?.setBranches(this.link.store.branches);
    this.pinned?.set(before);
    this.pinned?.listen((changed) => this.notice(changed));
    const keys = Object.keys(before) as (keyof State)[];
    this.notice(keys.filter((key) => before[key] !== this.state[key]));
  }

  setVisible(isVisible: boolean): void {
    this.isVisible = isVisible;
    this.el.hidden = !isVisible;
    if (isVisible) this.mounted ??= this.guard(() => this.mount());
    this.notice([]);
  }

  dispose(): void {
    this.isVisible = false;
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
  }

  private async mount(): Promise<void> {
    const code = await this.asset(this.info.script);
    const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
    const view = (await import(/* webpackIgnore: true */ url)) as { default: Mount };
    URL.revokeObjectURL(url);
    if (this.cleanUps.length === 0) return; // disposed meanwhile
    this.cleanUps.push(linkSelection(this.body, this));
    const cleanUp = view.default(this.body, this);
    if (typeof cleanUp === "function") this.cleanUps.push(cleanUp as () => void);
  }

  private notice(changed: Topic[]): void {
    for (const each of this.followers) each.isStale ||= each.keys.some((k) => changed.includes(k));
    if (!this.isVisible) return;
    if (changed.length) this.onChange();
    for (const follower of this.followers) {
      if (!follower.isStale) continue;
      follower.isStale = false;
      this.problem.textContent = "";
      void this.guard(follower.draw);
    }
  }

  private async guard(work: () => unknown): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.problem.textContent = messageOf(error);
    }
  }

  /** The kernel may be busy with a cell. Until it answers, the pane says so. */
  private async awaiting<T>(promise: Promise<T>): Promise<T> {
    this.el.ariaBusy = String(++this.pending > 0);
    try {
      return await promise;
    } finally {
      this.el.ariaBusy = String(--this.pending > 0);
    }
  }
}
