// Selection, for any view: elements say what they show in data-origins and data-node.

import { reveal } from "../dom";
import type { Host, Selection } from "../host";

const LINKED = "[data-origins], [data-node]";
export const UNNAMED = "?";
const CONTROLS = "button, a, input, select, textarea, summary";

type Linked = HTMLElement | SVGElement;

/** Make clicks and keys select, and keep the marks true as the view redraws. */
export function linkSelection(el: HTMLElement, host: Host): () => void {
  let origins = new Set<string>();
  let nodes = new Set<string>();
  let wantsReveal = false;

  const mark = (root: Element) => {
    const found = [...root.querySelectorAll<Linked>(LINKED)];
    for (const each of root.matches(LINKED) ? [root as Linked, ...found] : found) {
      const isSelected = words(each.dataset.node).some((node) => nodes.has(node));
      const isRelated = words(each.dataset.origins).some((origin) => origins.has(origin));
      each.classList.toggle("tg-selected", isSelected);
      each.classList.toggle("tg-related", isRelated);
    }
  };
  const revealOnce = () => {
    const first = el.querySelector(".tg-selected") ?? el.querySelector(".tg-related");
    if (!wantsReveal || !first) return;
    wantsReveal = false;
    reveal(first);
  };
  const select = (target: EventTarget | null) => {
    const chosen = target instanceof Element ? target.closest(`${LINKED}, ${CONTROLS}`) : null;
    if (!chosen?.matches(LINKED)) return false;
    host.update({ selection: selectionOf(chosen as Linked) });
    return true;
  };

  host.follow(["selection"], () => {
    origins = new Set(host.state.selection.origins.map(String));
    nodes = new Set(host.state.selection.nodes);
    wantsReveal = !host.isSelectedHere;
    mark(el);
    revealOnce();
  });
  const watcher = new MutationObserver((records) => {
    if (origins.size + nodes.size === 0) return;
    for (const { addedNodes, type, target } of records) {
      const touched = type === "attributes" ? [target] : addedNodes;
      for (const node of touched) if (node instanceof Element) mark(node);
    }
    revealOnce();
  });
  const attributeFilter = ["data-origins", "data-node"];
  watcher.observe(el, { childList: true, subtree: true, attributeFilter });

  el.addEventListener("wheel", () => (wantsReveal = false), { passive: true });
  el.addEventListener("click", (event) => {
    // Dragging over text is for copying it.
    if (!event.defaultPrevented && getSelection()?.type !== "Range") select(event.target);
  });
  el.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.shiftKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" ? select(event.target) : rove(event)) event.preventDefault();
  });
  return () => watcher.disconnect();
}

function selectionOf({ dataset }: Linked): Selection {
  const origins = words(dataset.origins).map(Number);
  const nodes = words(dataset.node);
  // Something is selected even if it has neither, so that the status line can say so.
  return { origins, nodes: origins.length + nodes.length ? nodes : [UNNAMED] };
}

function words(text: string | undefined): string[] {
  return text ? text.split(" ") : [];
}

/** In a `tg-code` or `tg-rows` box, Up and Down move the focus from one linked row to the next. */
function rove({ key, target }: KeyboardEvent): boolean {
  const distance = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (!distance || !(target instanceof Element) || target.matches("input, select, textarea")) {
    return false;
  }
  const box = target.closest(".tg-code, .tg-rows");
  if (!box) return false;
  const rows = [...box.querySelectorAll<Linked>(`${LINKED}, button`)].filter((row) =>
    row.checkVisibility(),
  );
  const top = box.getBoundingClientRect().top;
  const next = rows.includes(target as Linked)
    ? rows[rows.indexOf(target as Linked) + distance]
    : rows.find((row) => row.getBoundingClientRect().top >= top);
  if (!next) return false;
  if (!next.matches("button, [tabindex]")) next.tabIndex = -1;
  next.focus({ preventScroll: true });
  reveal(next, "nearest");
  return true;
}
