// The branch as a Python script.

import { button, element, newestOnly } from "../../dom";
import type { Host } from "../../host";
import type { Section } from "./shared";

interface Script {
  text: string;
  weights: string | null;
  omissions: string[];
}

export function script(host: Host): Section & { copy: () => Promise<void> } {
  const code = element("textarea", "tg-whatif-script");
  Object.assign(code, { readOnly: true, wrap: "off", ariaLabel: "Python script" });
  const [note, missing] = [element("span", "tg-muted tg-spacer"), element("div", "tg-error")];
  note.role = "status";
  const weights = element("div", "tg-whatif-verdict");
  const bar = element(
    "div",
    "tg-toolbar",
    note,
    button("Copy", "Copy the script", () => void copy()),
  );
  bar.append(
    button("Save as .py", "", () => host.download("branch.py", "text/x-python", code.value)),
  );
  const newest = newestOnly();

  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(code.value);
      note.textContent = "Copied. Run it in a fresh kernel to get the same IR.";
    } catch {
      // A page that is served without HTTPS has no clipboard.
      code.select();
      note.textContent = "Selected: press Ctrl+C to copy it.";
    }
  }

  async function draw(): Promise<void> {
    const written = await newest(host.ask<Script>("script", { branch: host.state.branch }));
    if (code.value !== written.text) code.value = written.text;
    note.textContent = "Run this in a fresh kernel to get the same IR.";
    missing.textContent = written.omissions.map((each) => `Not included: ${each}.`).join("\n");
    weights.textContent = `The script reads its large constants from ${written.weights ?? ""}. Keep that file.`;
    weights.hidden = written.weights === null;
  }
  weights.hidden = true;
  return { el: element("div", "tg-whatif-section", bar, missing, code, weights), draw, copy };
}
