// The passes of the branch: switch them off, move them, add one, or forbid a fusion.

import { button, chooser, element, newestOnly, reveal } from "../../dom";
import type { Host } from "../../host";
import { type Act, duration, setOptions, stepOption } from "./shared";

interface Row {
  name: string;
  change: string;
  /** Why it cannot be switched off. */
  essential: string | null;
  status: "run" | "reused" | "rerun" | "failed" | "not run" | "off";
  step?: number;
  seconds?: number;
}

interface Insertable {
  users: { name: string; problem: string | null }[];
  builtin: string[];
}

export function passes(host: Host, act: Act, refusal: HTMLElement) {
  const body = element("tbody", "");
  const titles = ["Pass", "", "Result", "Time", "Order"].map((each) => element("th", "", each));
  const table = element(
    "table",
    "tg-table tg-whatif-passes",
    element("thead", "", element("tr", "", ...titles)),
    body,
  );
  const forms = changeForms(host, act);
  const newest = newestOnly();
  let drawn: Row[] | undefined;
  let refocus: [name: string, control: number] | undefined;

  function tableRow(row: Row, entry: number, rows: Row[]): HTMLElement {
    const ran = rows.filter((each) => each.step !== undefined);
    const at = ran.indexOf(row);
    const change = (control: number, request: string, params: object) => {
      refocus = [row.name, control];
      void act(request, params);
    };
    const box = element("input", "");
    box.type = "checkbox";
    box.checked = row.status !== "off";
    box.disabled = row.status === "not run";
    box.ariaDisabled = String(row.essential !== null);
    box.onclick = (event) => {
      event.preventDefault(); // The box shows the branch, so it changes when the branch does.
      if (row.essential)
        refusal.textContent = `${row.name} cannot be switched off: ${row.essential}.`;
      else if (row.status === "off") change(0, "restore", { entry });
      else change(0, "without", { step: row.step });
    };
    const move = (control: number, after: Row | undefined) => () =>
      change(control, "move", { step: row.step, after: after?.step ?? null });
    const up = button("↑", `Run ${row.name} earlier`, move(1, ran[at - 2]));
    const down = button("↓", `Run ${row.name} later`, move(2, ran[at + 1]));
    const last = rows.at(-1);
    up.disabled = at < 1 || row === last;
    down.disabled = at < 0 || !ran[at + 1] || ran[at + 1] === last;
    for (const each of [up, down]) each.ariaLabel = each.title;

    const note = element("td", "tg-muted", row.change && element("span", "tg-badge", row.change));
    if (row.essential) note.append(` ${(note.title = `essential: ${row.essential}`)}`);
    const made = element(
      "tr",
      "",
      element("td", "", element("label", "", box, element("span", "", row.name))),
      note,
      element("td", "tg-whatif-status", row.status),
      element("td", "tg-muted", row.seconds === undefined ? "" : duration(row.seconds)),
      element("td", "", up, down),
    );
    made.dataset.status = row.status;
    made.dataset.pass = row.name;
    return made;
  }

  /** A redraw replaces the control that was used, so the focus goes to its successor. */
  function restoreFocus(near: number): void {
    const rows = [...body.rows].filter((each) => each.dataset.pass === refocus?.[0]);
    rows.sort((a, b) => Math.abs(a.rowIndex - near) - Math.abs(b.rowIndex - near));
    const controls = [...(rows[0]?.querySelectorAll<HTMLInputElement>("input, button") ?? [])];
    [controls[refocus?.[1] ?? 0], ...controls]
      .find((each) => each && !each.disabled)
      ?.focus({ preventScroll: true });
  }

  async function draw(): Promise<void> {
    const { branch } = host.state;
    const { rows, fused } = await newest(
      host.ask<{ rows: Row[]; fused: string[] }>("plan", { branch }),
    );
    if (rows !== drawn) {
      const focused = body.contains(document.activeElement)
        ? document.activeElement?.closest("tr")
        : null;
      const near = focused?.rowIndex;
      body.replaceChildren(...rows.map(tableRow));
      if (near !== undefined) restoreFocus(near);
      const first = body.querySelector('[data-status="rerun"], [data-status="failed"]');
      if (first && near === undefined) reveal(first);
    }
    await forms.draw(rows, fused, rows !== drawn);
    drawn = rows;
  }

  const el = element("div", "tg-whatif-section", element("div", "tg-scroll", table), forms.el);
  return { el, draw, focus: forms.focus };
}

function changeForms(host: Host, act: Act) {
  const choice = (label: string) => chooser(label, () => null);
  const [added, addAfter] = [choice("Pass to insert"), choice("Insert after")];
  const [moved, moveAfter] = [choice("Pass to move"), choice("Move after")];
  const value = choice("Value to keep out of fusion");
  const after = (select: HTMLSelectElement) => (select.value === "" ? null : Number(select.value));
  const insert = button("Insert", "Make a branch with this pass", () => {
    const [kind, name] = [added.value[0], added.value.slice(1)];
    void act("insert", { name, is_builtin: kind === "b", after: after(addAfter) });
  });
  const move = button("Move", "Make a branch with this order", () => {
    void act("move", { step: Number(moved.value), after: after(moveAfter) });
  });
  const forbid = button("Forbid", "Make a branch that leaves this value in memory", () => {
    void act("forbid", { value: value.value });
  });
  const why = element("button", "tg-link", "See every fusion, with its reason");
  why.onclick = () => host.show("decisions");
  const word = (text: string) => element("span", "tg-muted", text);
  const el = element("div", "tg-whatif-forms");
  el.append(word("Add"), added, word("after"), addAfter, insert);
  el.append(word("Run"), moved, word("after"), moveAfter, move);
  el.append(word("Fusion of"), value, why, forbid);

  let listed = "";
  async function listPasses(): Promise<void> {
    const found = await host.ask<Insertable>("insertable", {});
    if (JSON.stringify(found) === listed) return;
    listed = JSON.stringify(found);
    const users = found.users.map(({ name, problem }) => {
      const option = new Option(problem ? `${name} (${problem})` : name, `u${name}`);
      return Object.assign(option, { disabled: problem !== null });
    });
    const none = Object.assign(new Option("none yet: define one in a cell"), { disabled: true });
    const groups = [
      Object.assign(element("optgroup", "", ...(users.length ? users : [none])), {
        label: "Yours",
      }),
      Object.assign(element("optgroup", ""), { label: "Built in" }),
    ];
    groups[1]?.append(...found.builtin.map((name) => new Option(name, `b${name}`)));
    setOptions(added, groups, users.filter((each) => !each.disabled).at(-1)?.value);
  }
  // A cell may define a pass at any time, and nothing tells us.
  el.onpointerenter = added.onfocus = () => void listPasses().catch(() => null);

  async function draw(rows: Row[], fused: string[], isNew: boolean): Promise<void> {
    const ran = rows.slice(0, -1).filter((row) => row.step !== undefined);
    const steps = () => ran.map((row) => stepOption(row.name, row.step ?? 0));
    const current = String(
      (ran.find((row) => (row.step ?? 0) >= host.state.step) ?? ran.at(-1))?.step,
    );
    setOptions(addAfter, [new Option("the start", ""), ...steps()], current);
    setOptions(moved, steps(), current);
    if (!isNew) return;
    setOptions(moveAfter, [new Option("the start", ""), ...steps()]);
    setOptions(
      value,
      fused.map((name) => new Option(name, name)),
    );
    value.disabled = forbid.disabled = fused.length === 0;
    await listPasses();
  }
  return { el, draw, focus: () => added.focus({ preventScroll: true }) };
}
