// The controls that put the selection on a device, in a new branch.

import { button, chooser, element, messageOf, newestOnly } from "../../dom";
import type { Host } from "../../host";

export class Mover {
  readonly el: HTMLElement;
  private readonly device = chooser("Device for the selection", () => this.offerScopes());
  private readonly scope = chooser("Scope for the selection", () => this.preview());
  private readonly apply = button("Place", "Make a branch with the selection there", () => {
    this.host.attempt(() => this.place());
  });
  private readonly outcome = element("span", "tg-muted tg-placement-outcome");
  private readonly newest = newestOnly();
  private choices: Record<string, string[]> = {};

  constructor(private readonly host: Host) {
    this.outcome.role = "status";
    this.apply.classList.add("tg-primary");
    const controls = [this.device, this.scope, this.apply, this.outcome];
    this.el = element("div", "tg-toolbar", "Put the selection on", ...controls);
    this.el.hidden = host.isOffline;
    if (!host.isOffline) host.follow(["selection", "branch"], () => this.refresh());
  }

  private async refresh(): Promise<void> {
    const choices = await this.host.ask<Record<string, string[]>>("choices", {});
    if (JSON.stringify(choices) === JSON.stringify(this.choices)) {
      this.preview();
      return;
    }
    const chosen = this.device.value || "cpu:1";
    this.choices = choices;
    this.device.replaceChildren(...Object.keys(choices).map((name) => new Option(name, name)));
    this.device.value = chosen;
    this.offerScopes();
  }

  private offerScopes(): void {
    const scopes = (this.choices[this.device.value] ?? []).map((name) => new Option(name, name));
    this.scope.replaceChildren(new Option("any scope", ""), ...scopes);
    this.preview();
  }

  private request() {
    const { branch, selection } = this.host.state;
    return { branch, selection, device: this.device.value, scope: this.scope.value };
  }

  private preview(): void {
    const { origins, nodes } = this.host.state.selection;
    this.apply.disabled = origins.length + nodes.length === 0;
    const asked = this.apply.disabled ? "" : this.host.ask<string>("preview", this.request());
    void this.newest(Promise.resolve(asked).catch(messageOf)).then((text) => {
      this.outcome.textContent = this.outcome.title = text;
    });
  }

  private async place(): Promise<void> {
    this.apply.disabled = true;
    this.outcome.append(" · compiling…");
    try {
      await this.host.ask("place", this.request());
    } finally {
      this.preview();
    }
  }
}
