// Editing the IR after a step. The kernel checks the text as it is typed.

import type { EditorState } from "@codemirror/state";

import { button, chooser, element, messageOf, newestOnly } from "../../dom";
import type { Host } from "../../host";
import { Editor, type Problem } from "./editor";
import { type Act, setOptions, stepOption } from "./shared";

interface Listing {
  text: string;
  function: string | null;
  functions: string[];
  isSmall: boolean;
}

interface Verdict {
  problems: Problem[];
  changed: string[];
}

const PAUSE_MS = 250;

export function editing(host: Host, act: Act) {
  const editor = new Editor(checkSoon, applyEdit);
  const steps = chooser("Edit the IR after", (value) => host.update({ step: Number(value) }));
  const functions = chooser("Function", (name) => host.update({ function: name || null }));
  const revert = button("Revert", "Go back to the text of this step", () =>
    editor.replace(original),
  );
  const apply = button("Apply", "Rerun the later passes on this text (Ctrl+Enter)", applyEdit);
  apply.classList.add("tg-primary");
  const verdict = element("div", "tg-whatif-verdict");
  verdict.role = "status";
  const bar = element("div", "tg-toolbar", element("span", "tg-muted", "After"), steps, functions);
  bar.append(element("span", "tg-spacer"), revert, apply);

  // What was typed and not applied waits here while the user looks at something else.
  const drafts = new Map<string, EditorState>();
  const newest = newestOnly();
  let where: { branch: number; after: number | null } = { branch: 0, after: null };
  let [key, original] = ["", ""];
  let timer: number | undefined;
  let isChecking = false;

  function checkSoon(): void {
    clearTimeout(timer);
    timer = setTimeout(() => void check(), PAUSE_MS);
  }

  /** One check at a time, so that typing in a long text does not queue up work. */
  async function check(): Promise<void> {
    if (isChecking) {
      checkSoon();
      return;
    }
    const [text, checked] = [editor.text, key];
    let found: Verdict = { problems: [], changed: [] };
    isChecking = true;
    try {
      if (text !== original) found = await host.ask<Verdict>("problems", { ...where, text });
    } catch (error) {
      found.problems.push({ message: messageOf(error), span: null });
    }
    isChecking = false;
    if (text === editor.text && checked === key) show(found);
  }

  function show({ problems, changed }: Verdict): void {
    editor.underline(problems);
    apply.ariaDisabled = String(changed.length === 0);
    revert.ariaDisabled = String(editor.text === original);
    verdict.classList.toggle("tg-error", problems.length > 0);
    const calm = changed.length
      ? `Valid. Changed: ${changed.join(", ")}. Apply reruns only the later passes.`
      : "No change yet. The text is checked as you type.";
    verdict.replaceChildren(...(problems.length ? problems.map(problemLine) : [calm]));
  }

  function problemLine({ message, span }: Problem): HTMLElement {
    if (!span) return element("div", "", message);
    const link = element("button", "tg-link", `Line ${String(span[0])}`);
    link.onclick = () => editor.goTo(span);
    return element("div", "", link, `: ${message}`);
  }

  function applyEdit(): void {
    const [applied, text] = [key, editor.text];
    void act("edit", { ...where, text }).then((isDone) => {
      // The branch holds the text now, and undoing should show what was there before.
      if (isDone && key === applied && editor.text === text) editor.replace(original);
    });
  }

  async function draw(): Promise<void> {
    const { branch, step } = host.state;
    const names = (host.branches[branch]?.steps ?? []).filter((name) => name !== "GenerateCode");
    const after = names.length ? Math.min(step, names.length - 1) : null;
    const asked = { branch, after, function: host.state.function };
    const listing = await newest(host.ask<Listing>("text", asked));
    setOptions(steps, names.map(stepOption), String(after));
    const options = listing.functions.map((name) => new Option(name, name));
    if (listing.isSmall) options.unshift(new Option("all functions", ""));
    setOptions(functions, options, listing.function ?? "");

    const next = JSON.stringify([branch, after, listing.function]);
    if (next === key) return;
    if (editor.text === original) drafts.delete(key);
    else drafts.set(key, editor.view.state);
    [key, original, where] = [next, listing.text, { branch, after }];
    editor.view.setState(drafts.get(key) ?? editor.newState(original));
    await check();
  }

  const el = element(
    "div",
    "tg-whatif-section",
    bar,
    element("div", "tg-whatif-editor", editor.view.dom),
    verdict,
  );
  const dispose = () => {
    clearTimeout(timer);
    editor.view.destroy();
  };
  return { el, draw, dispose, focus: () => editor.view.focus() };
}
