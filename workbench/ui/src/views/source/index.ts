import { element, linked } from "../../dom";
import type { Host } from "../../host";

export default function mount(el: HTMLElement, host: Host): void {
  host.follow([], async () => {
    const lines = await host.ask<[string, number[]][]>("lines", {});
    const rows = lines.map(([text, origins]) => linked(element("div", "tg-line", text), origins));
    el.replaceChildren(element("div", "tg-code", ...rows));
  });
}
