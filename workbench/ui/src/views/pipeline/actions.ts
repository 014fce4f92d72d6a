// What can be done to the current pass. The what-if view's Python side makes the branches.

import { button, element } from "../../dom";
import type { Host, State } from "../../host";
import type { Step } from "./rows";

export function passActions(host: Host) {
  const edit = (request: string, params: object) =>
    host.attempt(async () => {
      const { branch } = host.state;
      const all = { branch, ...params, quietly: true };
      host.update(await host.ask<Partial<State>>(request, all, "whatif"));
    });
  const move = (after: number) =>
    edit("move", { step: host.state.step, after: after < 0 ? null : after });
  const action = (text: string, title: string, act: () => void) => {
    const made = button(text, title, () => {
      if (made.ariaDisabled !== "true") act();
    });
    made.ariaLabel = title;
    return made;
  };
  const off = action("Off", "Switch this pass off", () =>
    edit("without", { step: host.state.step }),
  );
  const up = action("↑", "Run this pass earlier", () => move(host.state.step - 2));
  const down = action("↓", "Run this pass later", () => move(host.state.step + 1));
  const insert = action("Insert", "Insert a pass after this", () => host.show("whatif", "insert"));
  const rewrite = action("Edit", "Edit the IR after this pass", () => host.show("whatif", "edit"));

  const refresh = (steps: Step[]) => {
    const { branch, step } = host.state;
    // Code generation comes last, and cannot move. A branch that failed did not get that far.
    const movable = steps.length - (host.branches[branch]?.failure ? 0 : 1);
    const isLive = step < movable && !host.branches[branch]?.isRunning;
    const allowed = new Map([
      [off, !steps[step]?.isEssential],
      [up, step > 0],
      [down, step + 1 < movable],
      [insert, true],
      [rewrite, true],
    ]);
    // Not `disabled`, which would take the keyboard's focus away.
    for (const [each, isAllowed] of allowed) each.ariaDisabled = String(!isLive || !isAllowed);
  };
  return { el: element("div", "tg-actions", off, up, down, insert, rewrite), refresh };
}
