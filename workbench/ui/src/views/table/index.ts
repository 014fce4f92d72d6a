// Draws every view that `tg.register_view` has added. Python's half is views/table.py.

import type { Blocks } from "../../charts/marks";
import { Sheet } from "../../charts/sheet";
import { element, newestOnly } from "../../dom";
import type { Host } from "../../host";

type Page = Omit<Blocks, "summary"> & { caption: string };

export default function mount(el: HTMLElement, host: Host): () => void {
  const toolbar = element("div", "tg-toolbar tg-muted");
  const sheet = new Sheet(host);
  sheet.el.ariaLabel = "Rows. Up and Down move, and Enter selects.";
  el.append(toolbar, sheet.el, sheet.details);

  const newest = newestOnly();
  host.follow(["branch", "branches", "step"], async () => {
    const { branch, step } = host.state;
    const page = await newest(host.ask<Page>("table", { branch, step }));
    toolbar.textContent = page.blocks.length ? page.caption : "";
    sheet.show({ ...page, summary: [] }, page.caption);
  });
  return () => sheet.dispose();
}
