// LLVM's own passes on one kernel, one at a time.

import { button, checkbox, chooser, count, element, messageOf, reveal } from "../../dom";
import type { Host } from "../../host";
import { Lazy } from "../../lazy";
import { type Listing, drawListing, findRows, listingText } from "../../listing";
import { standalone } from "../../saving";
import { type Choice, kernelChoosers } from "../loops/kernels";
import { type Flow, drawFlow, setZoom } from "./flow";
import { PassList, type Step } from "./passes";
import "./llvm.css";

const TWO_COLUMN_PIXELS = 700;
const NOT_EXPORTED = "This file holds LLVM's passes only for the busiest small kernels of one branch.";

export default function mount(el: HTMLElement, host: Host): () => void {
  const caption = element("p", "tg-caption");
  const heading = element("header", "");
  const code = element("div", "tg-code");
  code.tabIndex = 0;
  const lazy = new Lazy(code);
  let choice: Choice | undefined;
  let steps: Step[] = [];
  let index = -1;
  let zoom = 1;
  let drawing = new AbortController();
  let saveShown: (() => void) | undefined;
  let revealSelection: (() => Promise<void>) | undefined;

  /** Abandon whatever is being fetched or drawn, and start this. */
  async function restart(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    drawing.abort();
    const { signal } = (drawing = new AbortController());
    saveShown = revealSelection = undefined;
    // Were the focus to vanish with the old page, the arrow keys would go to the notebook.
    if (code.contains(document.activeElement)) code.focus({ preventScroll: true });
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) show(element("p", "tg-error", messageOf(error)));
    }
  }

  function show(...content: Element[]): void {
    code.replaceChildren(...content);
    code.classList.toggle("tg-flow", content[0] instanceof SVGElement);
    code.scrollTo(0, 0);
    for (const each of zooms) each.hidden = !(content[0] instanceof SVGElement);
    save.disabled = !saveShown;
  }

  const loadPasses = (whyNone = "") =>
    restart(async (signal) => {
      list.show((steps = []), false, true);
      heading.replaceChildren();
      caption.textContent = "";
      show(element("p", "tg-empty", choice ? "Running LLVM…" : whyNone));
      if (!choice) return;
      const answer = await host
        .ask<{ caption: string; steps: Step[] }>("passes", { ...choice, phase: phases.value })
        .catch((error: unknown) => {
          throw host.isOffline ? new Error(NOT_EXPORTED) : error;
        });
      signal.throwIfAborted();
      caption.textContent = answer.caption;
      list.show((steps = answer.steps), unchanged.input.checked, true);
    });

  const drawStep = () =>
    restart(async (signal) => {
      const step = steps[index];
      if (!step || !choice) return;
      const where = { ...choice, phase: phases.value, index };
      const file = `${choice.kernel}.${String(index)}.${step.name.replace(/\W+/g, "_")}`;
      heading.replaceChildren(...describe(step));
      if (graph.ariaPressed === "true") {
        const svg = await drawFlow(host, await host.ask<Flow>("flow", where), signal);
        saveShown = () => host.download(`${file}.svg`, "image/svg+xml", standalone(svg));
        setZoom(svg, zoom);
        show(svg);
        // The entry is at the top, but not always on the left.
        const entry = svg.querySelector(".node")?.getBoundingClientRect();
        const box = code.getBoundingClientRect();
        if (entry) code.scrollLeft = entry.x - box.x - (box.width - entry.width) / 2;
        return;
      }
      const listing = await host.ask<Listing>("diff", where);
      signal.throwIfAborted();
      const isPaired = step.isChanged && step.sizes[0] > 0;
      lazy.clear();
      const drawn = drawListing(lazy, listing, { isPaired, language: "llvm" });
      saveShown = () => host.download(`${file}.txt`, "text/plain", listingText(listing, isPaired));
      revealSelection = async () => {
        const { nodes, origins } = host.state.selection;
        const [byKey] = findRows(listing, (side) => nodes.includes(side[4]));
        const [byOrigin] = findRows(listing, (_, ids) => ids.some((id) => origins.includes(id)));
        const found = byKey ?? byOrigin;
        const row = found && (await drawn.openRow(...found));
        if (row) reveal(row);
      };
      show(...drawn.els);
    });

  const list = new PassList((chosen) => {
    index = chosen;
    void drawStep();
  });
  const phases = chooser("Which passes", () => void loadPasses());
  phases.append(new Option("On LLVM IR", "ir"), new Option("On machine code", "machine"));
  const unchanged = checkbox("Unchanged", (isShown) => list.show(steps, isShown, false));
  unchanged.label.title = "List the passes that changed nothing too";
  phases.hidden = unchanged.label.hidden = host.isOffline;
  const graph = button("Control flow", "Draw the function's blocks in the place of the diff", () => {
    graph.ariaPressed = String(graph.ariaPressed !== "true");
    save.title = graph.ariaPressed === "true" ? "Save as SVG" : "Save as text";
    if (steps.length) void drawStep();
  });
  graph.ariaPressed = "false";
  const zoomBy = (factor: number) => {
    zoom = Math.min(2, Math.max(1 / 8, zoom * factor));
    code.querySelectorAll("svg").forEach((svg) => setZoom(svg, zoom));
  };
  const zooms = [
    button("−", "Zoom out", () => zoomBy(Math.SQRT1_2)),
    button("+", "Zoom in", () => zoomBy(Math.SQRT2)),
  ];
  const save = button("Save", "Save as text", () => saveShown?.());
  const choosers = kernelChoosers(host, (chosen) => {
    choice = typeof chosen === "string" ? undefined : chosen;
    return loadPasses(typeof chosen === "string" ? chosen : "");
  });

  const tools = [...choosers, phases, unchanged.label, element("span", "tg-spacer"), ...zooms, graph, save];
  const detail = element("div", "tg-detail", heading, code);
  const halves = element("div", "tg-halves", list.el, detail);
  el.append(element("div", "tg-toolbar", ...tools), caption, halves);
  // Here, Left and Right step through LLVM's passes, and not through ours.
  halves.addEventListener("keydown", (event) => {
    const distance = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!distance || event.altKey || event.shiftKey) return;
    event.preventDefault();
    list.move(distance);
  });
  host.follow(["selection"], () => host.isSelectedHere || revealSelection?.());
  const byWidth = new ResizeObserver(() => {
    detail.classList.toggle("tg-inline", detail.clientWidth < TWO_COLUMN_PIXELS);
  });
  byWidth.observe(detail);
  return () => {
    drawing.abort();
    byWidth.disconnect();
    lazy.clear();
  };
}

function describe({ name, loop, purpose, isChanged, sizes: [before, after], ...step }: Step): Node[] {
  const place = loop ? `the loop ${loop} of @${step.function}` : `@${step.function}`;
  const from = before && isChanged ? `${before.toLocaleString()} → ` : "";
  const effect = `${isChanged ? "" : "no change, "}${from}${count(after, "instruction")}`;
  return [
    element("b", "", name),
    element("span", "", ` on ${place}: ${effect}`),
    element("div", "tg-muted", purpose),
  ];
}
