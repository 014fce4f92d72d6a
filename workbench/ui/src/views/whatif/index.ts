import "./whatif.css";

import { button, chooser, element, messageOf, newestOnly } from "../../dom";
import type { Host } from "../../host";
import { comparison } from "./comparison";
import { editing } from "./editing";
import { passes } from "./passes";
import { script } from "./script";
import {
  acting,
  branchOptions,
  duration,
  outcomeOf,
  type Section,
  setOptions,
  summaryOf,
} from "./shared";

export default function mount(el: HTMLElement, host: Host): () => void {
  const [refusal, failure] = [element("div", "tg-error"), element("div", "tg-error")];
  refusal.role = "alert";
  const act = acting(host, el, refusal);
  const editor = editing(host, act);
  const python = script(host);
  const list = passes(host, act, refusal);
  const sections = {
    Passes: list,
    "Edit IR": editor,
    Compare: comparison(host),
    "Copy as Python": python,
  };
  let shown: Section = list;
  const open = (section: Section, then?: () => unknown) => {
    shown = section;
    refusal.textContent = "";
    showSection();
    const report = (error: unknown) => (refusal.textContent = messageOf(error));
    section.draw().then(then).catch(report);
  };
  const tabs = Object.entries(sections).map(([name, section]) => {
    const tab = button(name, "", () => open(section, section === python ? python.copy : undefined));
    return { tab, section };
  });
  // The pipeline list sends this for "insert after" and "edit after".
  el.addEventListener("tensorglass:intent", (event) => {
    const section = (event as CustomEvent<string>).detail === "edit" ? editor : list;
    open(section, section.focus);
  });
  const showSection = () => {
    for (const { tab, section } of tabs) {
      tab.ariaPressed = String(section === shown);
      section.el.hidden = section !== shown;
    }
  };

  // Branches are never dropped, so undoing is going to the parent, and redoing is coming back.
  const cameFrom = new Map<number, number>();
  const parent = () => host.branches[host.state.branch]?.parent ?? null;
  const child = () => {
    const newest = host.branches.map((each) => each.parent).lastIndexOf(host.state.branch);
    return cameFrom.get(host.state.branch) ?? (newest < 0 ? null : newest);
  };
  const goTo = (branch: number | null) => {
    if (branch !== null) host.update({ branch });
  };
  const undo = button("Undo", "Go back to the branch before this edit", () => goTo(parent()));
  const redo = button("Redo", "Make the edit again", () => goTo(child()));
  const branches = chooser("Branch", (value) => goTo(Number(value)));
  const outcome = element("span", "");
  outcome.role = "status";

  el.append(
    element(
      "div",
      "tg-toolbar",
      element("div", "tg-whatif-tabs", ...tabs.map(({ tab }) => tab)),
      element("span", "tg-spacer"),
      element("div", "tg-whatif-history", branches, undo, redo),
    ),
    element("div", "tg-outcome-line", outcome),
    failure,
    refusal,
    ...Object.values(sections).map((section) => section.el),
  );
  showSection();

  const newest = newestOnly();
  host.follow(["branch", "branches"], async () => {
    const { branch } = host.state;
    const [from, failed] = [parent(), host.branches[branch]?.failure];
    if (from !== null) cameFrom.set(from, branch);
    setOptions(branches, branchOptions(host), String(branch));
    undo.ariaDisabled = String(from === null);
    redo.ariaDisabled = String(child() === null);
    refusal.textContent = "";
    failure.textContent = failed ? `${failed.name} failed: ${failed.message}` : "";
    if (from === null) {
      void newest(Promise.resolve());
      outcome.textContent =
        "Each change makes a branch, and reruns only the passes that follow it.";
      return;
    }
    const asked = Promise.all([outcomeOf(host, from, branch), summaryOf(host, branch)]);
    const [result, { reusedSteps, rerunSteps, rerunSeconds }] = await newest(asked);
    const work = `steps: ${String(reusedSteps)} reused, ${String(rerunSteps)} rerun in ${duration(rerunSeconds)}`;
    outcome.replaceChildren(result, " ", element("span", "tg-muted", `· ${work}`));
  });
  host.follow(["branch", "branches", "step", "function", "compare"], () => shown.draw());
  return editor.dispose;
}
