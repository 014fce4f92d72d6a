// The workbench: the pipeline beside the other views.

import { element } from "./dom";
import { Link, type Opening, type Transport } from "./frame/link";
import { Workbench } from "./frame/workbench";
import "./style/index.css";

export type { Opening, Transport };

export interface Options {
  /** The views to show. All, if absent. */
  views?: string[];
  /** What to start from without waiting for the kernel. With no transport, it is all there is. */
  opening?: Opening;
  /** Fill the parent element, as in a tab or a page, rather than have a height of its own. */
  fill?: boolean;
  /** Its own height in pixels, if what it shows is known to be short. */
  height?: number;
}

/** Returns a function that takes the workbench down again. */
export function mountWorkbench(
  el: HTMLElement,
  transport: Transport | null,
  options: Options = {},
) {
  const link = new Link(transport, options.opening);
  const root = element("div", options.fill ? "tg-workbench tg-fill" : "tg-workbench");
  // Keys pressed here are ours: JupyterLab would take them for commands on the notebook's cells.
  root.dataset.lmSuppressShortcuts = "true";
  // It would also cancel Enter in a field, which then would not report its new value.
  const keepEnter = (event: InputEvent) => {
    const isEnter = event.inputType === "insertLineBreak";
    if (isEnter && event.target instanceof HTMLInputElement) event.stopPropagation();
  };
  root.addEventListener("beforeinput", keepEnter, { capture: true });
  root.append(element("p", "tg-empty", "Waiting for the kernel…"));
  el.append(root);
  let workbench: Workbench | undefined;
  let isMounted = true;
  void link.opened.then((opening) => {
    if (!isMounted) return;
    workbench = new Workbench(link, opening, options.views, !options.fill);
    if (options.height) workbench.el.style.height = `${String(options.height)}px`;
    root.replaceChildren(workbench.el);
    workbench.start();
  });
  return () => {
    isMounted = false;
    workbench?.dispose();
    link.close();
    root.remove();
  };
}
