// The loop nest, or the Python that makes it.

import { element, linked, reveal } from "../../dom";
import type { Scheduled } from "./answers";

export class Code {
  readonly el = element("div", "tg-code");
  private result: Scheduled | null = null;
  private stores: HTMLElement[] = [];
  private current: number | null = null;
  isPython = false;

  constructor() {
    this.el.tabIndex = 0;
  }

  show(result = this.result): void {
    this.result = result;
    if (!result) return;
    const nest = result.nest.map(({ html, origins }) => linked(line(html), origins));
    this.stores = nest.filter((_, index) => result.nest[index]?.isStore);
    this.el.ariaLabel = this.isPython ? "The schedule as Python" : "The loop nest";
    this.el.replaceChildren(...(this.isPython ? result.pythonLines.map(line) : nest));
    this.current = null;
  }

  /** Mark the store that the player has come to. */
  point(store: number | null): void {
    const pointed = this.stores[store ?? -1];
    if (pointed && store !== this.current && !this.isPython) reveal(pointed);
    this.current = store;
    this.stores.forEach((each, index) => (each.ariaCurrent = index === store ? "step" : null));
  }
}

function line(html: string): HTMLElement {
  return Object.assign(element("div", "tg-line"), { innerHTML: html });
}
