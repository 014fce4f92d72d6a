import { button, checkbox, element, messageOf } from "../../dom";
import type { Host } from "../../host";
import { Column, type Listing } from "./column";
import { type Choice, kernelChoosers } from "./kernels";
import "./loops.css";

const COLUMNS = [
  ["scheduled", "Scheduled", "Scheduled loops"],
  ["final", "Final", "Final loops"],
  ["llvm", "LLVM", "LLVM IR"],
  ["asm", "Assembly", "Assembly"],
] as const;

export default function mount(el: HTMLElement, host: Host): () => void {
  const columns = new Map<string, Column>(COLUMNS.map(([name, , title]) => [name, new Column(title)]));
  const listings = new Map<Column, Listing>();
  const hiddenKinds = new Set(["noise"]);
  const grid = element("div", "tg-columns", ...[...columns.values()].map((column) => column.el));
  const caption = element("p", "tg-caption");
  const empty = element("p", "tg-empty");
  let choice: Choice | undefined;

  const redraw = (column: Column) => {
    const listing = listings.get(column);
    if (!listing) return;
    column.show(listing, hiddenKinds);
    column.find(host.state.selection, true);
  };

  // One column after another, so that the quick ones need not wait for LLVM.
  async function load() {
    const wanted = choice;
    for (const [name, column] of columns) {
      if (!wanted || column.el.hidden || listings.has(column)) continue;
      try {
        const listing = await host.ask<Listing>("listing", { ...wanted, column: name });
        if (choice !== wanted) return;
        listings.set(column, listing);
        caption.textContent = listing.caption;
        redraw(column);
      } catch (error) {
        if (choice !== wanted) return;
        column.say(messageOf(error), true);
      }
    }
  }

  const choosers = kernelChoosers(host, (chosen) => {
    choice = typeof chosen === "string" ? undefined : chosen;
    empty.textContent = typeof chosen === "string" ? chosen : "";
    grid.hidden = save.disabled = !choice;
    caption.textContent = "";
    listings.clear();
    for (const column of columns.values()) column.say("Compiling…");
    return load();
  });

  const showOnly = (isShown: (name: string, wasShown: boolean) => boolean) => {
    [...columns].forEach(([name, column], index) => {
      column.el.hidden = !isShown(name, !column.el.hidden);
      switches[index]?.setAttribute("aria-pressed", String(!column.el.hidden));
    });
    grid.dataset.count = String(grid.querySelectorAll(":scope > :not([hidden])").length);
    void load();
  };
  const switches = COLUMNS.map(([name, short, title]) =>
    button(short, `Show or hide: ${title}`, () => showOnly((each, wasShown) => wasShown !== (each === name))),
  );
  showOnly(() => true);
  // The pipeline's last rows lead here, to "llvm" or to "asm".
  el.addEventListener("tensorglass:intent", (event) => {
    showOnly((name) => name === "final" || name === (event as CustomEvent<string>).detail);
  });

  const option = (text: string, title: string, kind: string) => {
    const { input, label } = checkbox(text, (isShown) => {
      if (isShown) hiddenKinds.delete(kind);
      else hiddenKinds.add(kind);
      columns.forEach(redraw);
    });
    input.checked = !hiddenKinds.has(kind);
    label.title = title;
    return label;
  };

  const save = button("Save", "Save as text", () => {
    const shown = [...listings.keys()].filter((column) => !column.el.hidden);
    const parts = shown.map((column) => `==== ${column.title}\n${column.text()}\n`);
    const name = [choice?.kernel, choice?.architecture, "txt"].filter(Boolean).join(".");
    host.download(name, "text/plain", [caption.textContent, ...parts].filter(Boolean).join("\n"));
  });

  const toolbar = element(
    "div",
    "tg-toolbar",
    ...choosers,
    element("span", "tg-switches", ...switches),
    option("Elements", "What one iteration of each scheduled loop touches in each buffer", "elements"),
    option("Directives", "Directives, declarations and constants", "noise"),
    element("span", "tg-spacer"),
    save,
  );
  el.append(toolbar, caption, empty, grid);
  host.follow(["selection"], () => columns.forEach((column) => column.find(host.state.selection, true)));
  return () => columns.forEach((column) => column.close());
}
