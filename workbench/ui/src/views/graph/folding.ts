// Which groups the user has opened and closed. The choices hold from one step to the next.

import type { Host } from "../../host";
import type { Drawing, Item } from "./answers";

export class Folding<Answer = Drawing> {
  private opened: string[] = [];
  private closed: string[] = [];

  constructor(private readonly host: Host) {}

  /** The outermost first. */
  open(...ids: string[]): void {
    this.forget(ids);
    this.opened.push(...ids);
  }

  close({ id, parent }: Item): void {
    this.forget([id]);
    if (!this.host.isOffline) this.closed.push(id);
    else this.opened = parent ? [parent] : [];
  }

  reset(): void {
    [this.opened, this.closed] = [[], []];
  }

  async draw(at: object): Promise<Answer> {
    const ask = (opened: string[], closed: string[]) =>
      this.host.ask<Answer>("draw", { ...at, opened, closed });
    if (!this.host.isOffline) return ask([...this.opened], [...this.closed]);
    // An exported file has some groups opened, one at a time. Take the latest that it has.
    for (const id of [...this.opened].reverse()) {
      const drawing = await ask([id], []).catch(() => null);
      if (drawing) return drawing;
    }
    return ask([], []);
  }

  private forget(ids: string[]): void {
    this.opened = this.opened.filter((id) => !ids.includes(id));
    this.closed = this.closed.filter((id) => !ids.includes(id));
  }
}
