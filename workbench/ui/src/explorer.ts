// The explorer: the list of passes beside the current step.

import type { RenderProps } from "@anywidget/types";

import { element } from "./dom";
import { pageView } from "./page";
import { passList } from "./passes";
import { type State, move } from "./state";
import "./explorer.css";

const MOVES: Partial<Record<string, number>> = {
  ArrowLeft: -1,
  ArrowUp: -1,
  ArrowRight: 1,
  ArrowDown: 1,
  Home: -Infinity,
  End: Infinity,
};

function render({ model, el }: RenderProps<State>): void {
  const frame = element("div", "tg-frame", passList(model), pageView(model));
  const root = element("div", "tg-explorer", frame);
  root.tabIndex = -1;
  // Keys pressed here are ours: JupyterLab would take them for commands on the notebook's cells.
  root.dataset.lmSuppressShortcuts = "true";
  root.onkeydown = (event) => {
    const distance = MOVES[event.key];
    if (distance === undefined || belongsToTarget(event)) return;
    event.preventDefault();
    event.stopPropagation();
    move(model, distance);
  };
  el.append(root);
}

/** The chooser keeps all its keys, and the code and the notes keep those that scroll them. */
function belongsToTarget(event: KeyboardEvent): boolean {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return true;
  const isSideways = event.key === "ArrowLeft" || event.key === "ArrowRight";
  const keepers = isSideways ? "select" : "select, .tg-code, .tg-notes";
  return event.target instanceof Element && event.target.closest(keepers) !== null;
}

export default { render };
