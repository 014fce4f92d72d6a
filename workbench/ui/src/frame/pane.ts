// One view, and the host that it sees.

import { element, messageOf } from "../dom";
import type { Host, Mount, State, Topic } from "../host";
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
  private readonly body = element("div", "tg-view");
  private readonly problem = element("div", "tg-error");
  private readonly followers: Follower[] = [];
  private readonly cleanUps: (() => void)[] = [];
  private pinned: Store | null = null;
  private isVisible = false;
  private isMounted = false;
  private pending = 0;

  constructor(
    readonly info: ViewInfo,
    private readonly link: Link,
    readonly show: (view: string) => void,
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
  get isPinned() {
    return this.pinned !== null;
  }

  update(change: Partial<State>): void {
    this.store.update(change);
  }

  follow(keys: Topic[], draw: () => unknown): void {
    const follower = { keys, draw, isStale: false };
    this.followers.push(follower);
    void this.attempt(draw);
  }

  ask<T>(request: string, params: object, view = this.info.name): Promise<T> {
    return this.awaiting(this.link.ask<T>(view, request, params));
  }

  asset(name: string): Promise<string> {
    return this.awaiting(this.link.asset(name));
  }

  download(name: string, type: string, content: string): void {
    const href = URL.createObjectURL(new Blob([content], { type }));
    Object.assign(element("a", ""), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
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
    if (isVisible && !this.isMounted) void this.attempt(() => this.mount());
    this.notice([]);
  }

  dispose(): void {
    this.isVisible = false;
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
  }

  private async mount(): Promise<void> {
    this.isMounted = true;
    const code = await this.asset(`views/${this.info.name}.js`);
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
    for (const follower of this.followers) {
      if (!follower.isStale) continue;
      follower.isStale = false;
      this.problem.textContent = "";
      void this.attempt(follower.draw);
    }
  }

  private async attempt(work: () => unknown): Promise<void> {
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
