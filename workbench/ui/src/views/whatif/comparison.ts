// Two branches side by side: their figures, and the kernels that differ.

import { button, chooser, element, linked, newestOnly } from "../../dom";
import type { Host } from "../../host";
import {
  branchOptions,
  differencesOf,
  duration,
  number,
  place,
  type Section,
  setOptions,
  signed,
  type Summary,
  summaryOf,
} from "./shared";

type Calls = [kernel: string, count: number][];

interface Difference {
  places: string[];
  origins: number[];
  left: Calls;
  right: Calls;
}

const PAGE = 100;

export function comparison(host: Host): Section {
  /** With no other branch chosen, a branch is compared with the one that it came from. */
  const other = () => {
    const { branch, compare } = host.state;
    if (compare !== null && compare !== branch) return compare;
    return (
      host.branches[branch]?.parent ?? (host.branches.length > 1 ? host.branches.length - 1 : null)
    );
  };
  const others = chooser("Compare with", (value) => host.update({ compare: Number(value) }));
  const showIR = button("IR side by side", "Show the IR of both branches", () => {
    host.update({ compare: other() });
    host.show("diff");
  });
  const measure = button("Measure", "Time both branches, in turns", () => {
    host.update({ compare: other() });
    host.show("profile", "measure");
  });
  let text = "";
  const save = button("Save as text", "", () =>
    host.download("comparison.txt", "text/plain", text),
  );
  const bar = element("div", "tg-toolbar", element("span", "tg-muted", "Compare with"), others);
  bar.append(element("span", "tg-spacer"), measure, showIR, save);
  const body = element("div", "tg-rows");
  body.tabIndex = 0;
  const newest = newestOnly();
  let drawn: unknown[] = [];

  async function draw(): Promise<void> {
    const [left, right] = [other(), host.state.branch];
    bar.hidden = left === null;
    if (left === null) {
      body.replaceChildren(
        element("p", "tg-empty", "Change a pass or the IR, and there is a branch to compare."),
      );
      return;
    }
    setOptions(
      others,
      branchOptions(host).filter((_, i) => i !== right),
      String(left),
    );
    const kernels = host.ask<Difference[] | null>("kernels", { left, right });
    const found = await newest(
      Promise.all([
        summaryOf(host, left),
        summaryOf(host, right),
        differencesOf(host, left, right),
        kernels,
      ]),
    );
    if (found.every((each, i) => each === drawn[i])) return;
    drawn = found;
    const [a, b, changes, differences] = found;
    const figures = figureRows(a, b, changes);
    const head = [element("th", ""), heading(host, left, a), heading(host, right, b)];
    head.push(element("th", "tg-right", "Change"));
    const rows = figures.map(([name, ...cells]) =>
      element(
        "tr",
        "",
        element("td", "tg-muted", name),
        ...cells.map((each) => element("td", "tg-right", each)),
      ),
    );
    const table = element(
      "table",
      "tg-table tg-whatif-compare",
      element("thead", "", element("tr", "", ...head)),
    );
    table.append(element("tbody", "", ...rows), kernelRows(differences));
    body.replaceChildren(table);
    const title = (each: Summary) => [...each.edits, ...each.options].join(", ");
    const lines = (differences ?? []).map((d) => [
      d.places.join(" "),
      ...[d.left, d.right].map((c) => c.map(callText).join(" ")),
    ]);
    text = [["", title(a), title(b), "Change"], ...figures, ...lines]
      .map((row) => `${row.join("\t")}\n`)
      .join("");
  }
  return { el: element("div", "tg-whatif-section", bar, body), draw };
}

function heading(host: Host, branch: number, { edits, options }: Summary): HTMLElement {
  const made = element(
    "th",
    "tg-right",
    element("b", "", `${String(branch)}: ${edits.join(", ")}`),
  );
  made.append(element("div", "", options.join(" · ")));
  const failure = host.branches[branch]?.failure;
  if (failure) made.append(element("b", "", `✕ ${failure.name} failed`));
  return made;
}

type Figures = [name: string, ...cells: string[]];

function figureRows(a: Summary, b: Summary, changes: Record<string, string>): Figures[] {
  const measure = (name: string): Figures => [
    name,
    ...[a.measures, b.measures, changes].map((each) => each[name] ?? ""),
  ];
  return [
    ...Object.keys(a.measures).map(measure),
    [
      "Compile time",
      duration(a.seconds),
      duration(b.seconds),
      signed(b.seconds - a.seconds, duration),
    ],
    // A branch takes unchanged kernels from its parent, so it compiles sooner than it would alone.
    ["of which not reused", duration(a.rerunSeconds), duration(b.rerunSeconds), ""],
  ];
}

function kernelRows(differences: Difference[] | null): HTMLElement {
  const wide = (tag: "th" | "td", child: Node | string) =>
    element("tr", "", Object.assign(element(tag, "", child), { colSpan: 4 }));
  let title = "A branch that has not compiled to the end has no kernels to compare.";
  if (differences?.length === 0) title = "Both branches call the same kernels.";
  else if (differences) title = `Kernels that differ, by origin (${number(differences.length)})`;
  const body = element("tbody", "tg-whatif-kernels", wide("th", title));
  const showFrom = (start: number) => {
    const rest = differences?.slice(start) ?? [];
    body.append(...rest.slice(0, PAGE).map(kernelRow));
    if (rest.length <= PAGE) return;
    const more = element("button", "tg-fold", `${number(rest.length - PAGE)} more`);
    const row = body.appendChild(wide("td", more));
    more.onclick = () => {
      row.remove();
      showFrom(start + PAGE);
    };
  };
  showFrom(0);
  return body;
}

function kernelRow({ places, origins, left, right }: Difference): HTMLElement {
  const side = (calls: Calls) => {
    const lines = calls.map((each) => element("div", "", element("code", "", callText(each))));
    return element("td", "tg-right", ...(lines.length ? lines : ["–"]));
  };
  const total = (calls: Calls) => calls.reduce((sum, [, count]) => sum + count, 0);
  const extra = total(right) - total(left);
  const change = extra ? `${signed(extra)} call${Math.abs(extra) > 1 ? "s" : ""}` : "other code";
  const cells = [element("td", "", place(places, places.length)), side(left), side(right)];
  return linked(element("tr", "", ...cells, element("td", "tg-right", change)), origins);
}

function callText([kernel, count]: Calls[number]): string {
  return count > 1 ? `${kernel} ×${number(count)}` : kernel;
}
