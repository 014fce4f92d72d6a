// The IR of the current step, beside that of the step before or of another branch.

import { button, checkbox, chooser, count, element, newestOnly, reveal } from "../../dom";
import { type Match, finder } from "../../finder";
import type { Host } from "../../host";
import { Lazy } from "../../lazy";
import { type Side, findRows, listingText } from "../../listing";
import { followTimes } from "./margin";
import { type Entry, type Page, type Place, Sheet } from "./sheet";
import "./diff.css";

const TWO_COLUMN_PIXELS = 600;

export default function mount(el: HTMLElement, host: Host): () => void {
  const code = element("div", "tg-code");
  code.tabIndex = 0;
  code.ariaLabel = "IR";
  const sides = element("div", "tg-sides");
  const lazy = new Lazy(code);
  let sheet = new Sheet(host, lazy, []);
  let place = placeOf(host);

  const functions = chooser("Function", (name) => host.update({ function: name || null }));
  const search = finder("Search the IR", (text) => matchesIn(sheet, text));
  // One column or two. Until the reader chooses, the width decides.
  const setInline = (isInline: boolean) => {
    inline.input.checked = el.classList.toggle("tg-inline", isInline);
  };
  const byWidth = new ResizeObserver(() => {
    if (el.clientWidth) setInline(el.clientWidth < TWO_COLUMN_PIXELS);
  });
  const inline = checkbox("Inline", (checked) => {
    byWidth.disconnect();
    setInline(checked);
  });
  inline.label.title = "Show each changed line under the one that it replaces";
  byWidth.observe(el);
  const save = button("Save", "Save as text", () => {
    host.attempt(async () => host.download("ir.diff", "text/plain", await textOf(sheet, sides)));
  });
  const tools = [functions, ...search.els, element("span", "tg-spacer"), inline.label, save];
  el.append(element("div", "tg-toolbar", ...tools), sides, code);

  const newestReveal = newestOnly();
  const revealSelection = async () => {
    const row = await newestReveal(selectedRow(host, sheet, place));
    if (row) reveal(row);
  };
  const newest = newestOnly();
  host.follow(["branch", "step", "compare", "function", "branches"], async () => {
    const wanted = placeOf(host);
    const page = await newest(host.ask<Page>("page", wanted));
    const chosen = page.functions.filter((entry) => entry.name === host.state.function);
    // Were the focus to vanish with the old page, the arrow keys would go to the notebook.
    if (code.contains(document.activeElement)) code.focus({ preventScroll: true });
    lazy.clear();
    place = wanted;
    sheet = new Sheet(host, lazy, chosen.length ? chosen : page.functions);
    functions.replaceChildren(...functionOptions(page, chosen[0]));
    sides.replaceChildren(...sideLabels(page));
    code.replaceChildren(...sheet.els);
    code.scrollTop = 0;
    code.dataset.step = String(place.step);
    search.refresh();
    prefetchAround(host, place);
    await revealSelection();
  });
  host.follow(["selection"], () => host.isSelectedHere || revealSelection());
  const forgetTimes = followTimes(code, host);
  return () => {
    forgetTimes();
    byWidth.disconnect();
    lazy.clear();
  };
}

function placeOf({ state: { branch, step, compare } }: Host): Place {
  return { branch, step, compare: compare === branch ? null : compare };
}

function prefetchAround(host: Host, place: Place): void {
  const last = (host.branches[place.branch]?.steps.length ?? 0) - 1;
  for (const step of [place.step + 1, place.step - 1, place.step + 2]) {
    if (step >= 0 && step <= last) host.prefetch("page", { ...place, step });
  }
}

function functionOptions({ functions }: Page, chosen: Entry | undefined): HTMLOptionElement[] {
  const options = functions.map((entry) => {
    const label = entry.status === "unchanged" ? entry.name : `${entry.name} (${entry.status})`;
    return new Option(label, entry.name, false, entry === chosen);
  });
  return [new Option(`All functions (${functions.length.toLocaleString()})`, ""), ...options];
}

function sideLabels({ sides, sizes, functions }: Page): HTMLElement[] {
  const isSame = functions.every((entry) => entry.status === "unchanged");
  return sides.map(({ step, branch, options }, column) => {
    const size = column && isSame ? "no change" : count(sizes[column] ?? 0, "node");
    const detail = `${size} · ${branch} · ${options}`;
    const title = element("b", "", `${column ? "+" : "−"} ${step}`);
    const label = element("div", "", title, element("span", "tg-muted", ` ${detail}`));
    label.title = `${step}: ${detail}`;
    return label;
  });
}

/** The first row that shows a selected node, or else the first that shares an origin with one. */
async function selectedRow(host: Host, sheet: Sheet, place: Place) {
  const { origins, nodes } = host.state.selection;
  const [keys, ids] = [new Set(nodes), new Set(origins)];
  const rowIn = async (entry: Entry | undefined, test: (side: Side, ids: number[]) => boolean) => {
    if (!entry) return undefined;
    const [near] = entry.preview ? findRows(entry.preview, test) : [];
    const [found] = near ? [near] : findRows(await sheet.listing(entry), test);
    return found && sheet.openRow(entry, ...found);
  };
  const names = new Set(nodes.map((key) => key.split(/[/#]/)[0]));
  const named = sheet.entries.find((entry) => names.has(entry.name));
  const byKey = () => rowIn(named, (side) => side[4].split(" ").some((key) => keys.has(key)));
  const byOrigin = async (entries: Entry[]) => {
    if (ids.size === 0) return undefined;
    const owners = new Map(await host.ask<[string, number[]][]>("owners", place));
    const shares = (some: number[] = []) => some.some((id) => ids.has(id));
    const owner = entries.find((entry) => shares(owners.get(entry.name)));
    return rowIn(owner, (_, some) => shares(some));
  };
  // What the step did to the selection matters more than where it left it alone.
  const changed = sheet.entries.filter((entry) => entry.status !== "unchanged");
  if (named?.status === "unchanged") return (await byOrigin(changed)) ?? (await byKey());
  return (await byKey()) ?? (await byOrigin(sheet.entries));
}

async function matchesIn(sheet: Sheet, text: string): Promise<Match[]> {
  const found = sheet.entries.map(async (entry) => {
    const rows = findRows(await sheet.listing(entry), (side) =>
      side[2].toLowerCase().includes(text),
    );
    return [...rows].map((row) => () => sheet.openRow(entry, ...row));
  });
  return (await Promise.all(found)).flat();
}

async function textOf(sheet: Sheet, sides: HTMLElement): Promise<string> {
  const texts = sheet.entries.map(async (entry) => {
    const text = listingText(await sheet.listing(entry), entry.status === "changed");
    return `# ${entry.name}: ${entry.status}\n${text}\n`;
  });
  const heading = [...sides.children].map((side) => `# ${side.textContent}\n`).join("");
  return [heading, ...(await Promise.all(texts))].join("\n");
}
