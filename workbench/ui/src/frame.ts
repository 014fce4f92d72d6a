// The workbench: the pipeline beside the other views.

import { button, element } from "./dom";
import { Link, type Opening, type Transport } from "./frame/link";
import { Pane } from "./frame/pane";
import "./style/index.css";

export type { Opening, Transport };

export interface Options {
  /** The views to show. All, if absent. */
  views?: string[];
  /** What to start from without waiting for the kernel. With no transport, it is all there is. */
  opening?: Opening;
  /** Fill the parent element, as in a tab or a page, rather than have a height of its own. */
  fill?: boolean;
}

/** Returns a function that takes the workbench down again. */
export function mountWorkbench(el: HTMLElement, transport: Transport | null, options: Options = {}) {
  const link = new Link(transport, options.opening);
  const root = element("div", options.fill ? "tg-workbench tg-fill" : "tg-workbench");
  root.dataset.lmSuppressShortcuts = "true";
  el.append(root);
  const panes: Pane[] = [];
  void link.opened.then((views) => {
    const tabs = element("div", "tg-tabs");
    const main = element("div", "tg-slot", tabs);
    const frame = element("div", "tg-frame", main);
    root.append(frame);
    const show = (name: string) => {
      for (const pane of panes) {
        if (pane.info.name !== "pipeline") pane.setVisible(pane.info.name === name);
      }
    };
    for (const info of views.filter(({ name }) => options.views?.includes(name) ?? true)) {
      const pane = new Pane(info, link, show);
      panes.push(pane);
      if (info.name === "pipeline") {
        frame.prepend(element("div", "tg-sidebar", pane.el));
        pane.setVisible(true);
      } else {
        main.append(pane.el);
        tabs.append(Object.assign(button(info.title, "", () => show(info.name)), { role: "tab" }));
      }
    }
    show(panes.find((pane) => pane.info.name !== "pipeline")?.info.name ?? "");
  });
  return () => {
    for (const pane of panes) pane.dispose();
    link.close();
    root.remove();
  };
}
