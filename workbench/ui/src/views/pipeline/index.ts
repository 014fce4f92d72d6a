// The branches, and the passes of the current one.

import { button, checkbox, chooser, element, newestOnly, searchBox } from "../../dom";
import type { Host } from "../../host";
import { passActions } from "./actions";
import { PassList } from "./list";
import { type Step, headings, milliseconds, showVerdict, sizeChange } from "./rows";
import "./pipeline.css";

export default function mount(el: HTMLElement, host: Host): () => void {
  const list = new PassList(host);
  const actions = passActions(host);
  const filter = () =>
    list.setFilter({ text: search.value.trim(), hidesUnchanged: hide.input.checked });
  const search = searchBox("Search passes", filter);
  search.placeholder = "Search";
  const hide = checkbox("Hide unchanged", filter);
  search.onkeydown = (event) => {
    const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (direction) list.move(direction);
    else if (event.key === "Enter") {
      list.jump(0);
      list.el.focus();
    } else return;
    event.preventDefault();
  };
  // The frame offers the Left and Right keys here first, so that they too follow the filter.
  el.addEventListener("tensorglass:step", (event) => {
    event.preventDefault();
    list.move((event as CustomEvent<number>).detail);
  });

  const verify = button("Verify", "Run the verifier on the result of every pass", () => {
    host.attempt(() => verifyAll(host, list));
  });
  const save = button("Save", "Save as text", () => {
    host.download("passes.tsv", "text/tab-separated-values", textOf(host, list.steps));
  });
  verify.className = save.className = "tg-link";
  verify.hidden = actions.el.hidden = host.isOffline;
  const options = element("span", "tg-options tg-muted");
  el.append(
    element("div", "tg-toolbar", ...branchChoosers(host), search, hide.label),
    element("div", "tg-configuration", options, verify, save),
    headings(),
    list.el,
    actions.el,
  );

  const newest = newestOnly();
  host.follow(["branch", "branches"], async () => {
    const { branch } = host.state;
    options.textContent = options.title = host.branches[branch]?.options.join(", ") ?? "";
    list.draw(await newest(host.ask<Step[]>("steps", { branch })));
    actions.refresh(list.steps);
  });
  host.follow(["step"], () => {
    list.refresh();
    actions.refresh(list.steps);
  });
  return () => list.dispose();
}

function branchChoosers(host: Host): HTMLElement[] {
  const branch = chooser("Branch", (value) => host.update({ branch: Number(value) }));
  const compare = chooser("Compare with", (value) => {
    host.update({ compare: value ? Number(value) : null });
  });
  const both = element("div", "tg-branches", branch, compare);
  host.follow(["branch", "compare", "branches"], () => {
    const labels = host.branches.map(({ label, parent, failure }, index) => {
      const from = parent ? ` (from ${String(parent)})` : "";
      return `${String(index)} ${label}${from}${failure ? " ✗" : ""}`;
    });
    const options = (prefix: string, chosen: number | null) =>
      labels.map(
        (label, index) => new Option(prefix + label, String(index), false, index === chosen),
      );
    branch.replaceChildren(...options("", host.state.branch));
    const others = options("vs ", host.state.compare).filter(
      (_, each) => each !== host.state.branch,
    );
    compare.replaceChildren(new Option("vs the step before", ""), ...others);
    both.hidden = labels.length < 2;
  });
  return [both];
}

async function verifyAll(host: Host, { rows }: PassList): Promise<void> {
  const { branch } = host.state;
  for (const [step, row] of rows.entries()) {
    if (!row.isConnected) return;
    showVerdict(row, await host.ask<string | null>("verdict", { branch, step }));
  }
}

function textOf(host: Host, steps: Step[]): string {
  const names = host.branches[host.state.branch]?.steps ?? [];
  const rows = steps.map((step, index) => [
    names[index],
    milliseconds(step),
    sizeChange(step),
    step.rewrites,
  ]);
  return [["Pass", "ms", "Size", "Rewrites"], ...rows].map((row) => `${row.join("\t")}\n`).join("");
}
