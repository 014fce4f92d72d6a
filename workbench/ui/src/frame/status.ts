// The line that names what is selected, and says what became of it.

import { button, count, download, element, messageOf, newestOnly } from "../dom";
import type { Link } from "./link";
import { UNNAMED } from "./marks";
import { NOTHING } from "./store";

/** An origin's label, and the first and the last step whose result has it. */
type Lifetime = [label: string, first: number, last: number];

export function statusLine(link: Link): HTMLElement {
  const { store } = link;
  const line = element("div", "tg-selection");
  line.role = "status";
  const newest = newestOnly();

  const textButton = (text: string, title: string, onClick: () => void) =>
    Object.assign(button(text, title, onClick), { className: "tg-link" });
  const toStep = (step: number) =>
    textButton(store.steps[step] ?? "", "Go to this pass", () => store.update({ step }));

  const fate = (lifetimes: Lifetime[]): (Node | string)[] => {
    const { step } = store.state;
    const gone = lifetimes.filter(([, , last]) => last < step);
    if (gone.length) {
      const some = gone.length < lifetimes.length ? `${String(gone.length)} ` : "";
      const last = gone.reduce((latest, each) => Math.max(latest, each[2]), -1);
      return [`${some}removed by `, toStep(last + 1)];
    }
    const first = lifetimes.reduce((earliest, each) => Math.min(earliest, each[1]), Infinity);
    return first > step ? ["added by ", toStep(first)] : [];
  };

  const draw = async () => {
    const { branch, selection } = store.state;
    const { origins, nodes } = selection;
    const asked = origins.length
      ? link.ask("pipeline", "origins", { branch })
      : Promise.resolve({});
    const known = (await newest(asked)) as Partial<Record<number, Lifetime>>;
    if (origins.length + nodes.length === 0) {
      line.replaceChildren(
        element("span", "", "Click a line or a node to follow it through every view."),
      );
      return;
    }
    const lifetimes = origins.map((id) => known[id]).filter((each) => each !== undefined);
    const labels = [...new Set(lifetimes.map(([label]) => label))];
    const more = labels.length > 2 ? ` and ${count(labels.length - 2, "other")}` : "";
    const missing = origins.length ? "Its origin is not in this branch." : "It has no origin.";
    const names = element(
      "span",
      "",
      labels.length ? labels.slice(0, 2).join("; ") + more : missing,
    );
    names.title = labels.slice(0, 30).join("\n");
    line.replaceChildren(
      ...nodes
        .filter((key) => key !== UNNAMED)
        .slice(0, 1)
        .map((key) => element("b", "", key)),
      names,
      element("em", "", ...(lifetimes.length ? fate(lifetimes) : [])),
      textButton("Clear", "Clear the selection (Escape)", () =>
        store.update({ selection: NOTHING }),
      ),
    );
  };
  const redraw = () => {
    draw().catch((error: unknown) => (line.textContent = messageOf(error)));
  };
  store.listen(redraw);
  redraw();
  return line;
}

/** Writing the file takes a while, so the kernel is asked for a little more work at a time. */
export function exportButton(link: Link) {
  const note = element("span", "tg-muted");
  const write = async () => {
    for (let restart = true; ; restart = false) {
      const { name, html, activity } = await link.ask<Partial<Record<string, string>>>(
        "check",
        "report",
        { restart },
      );
      if (name && html) {
        download(name, "text/html", html);
        return;
      }
      note.textContent = activity ?? "";
    }
  };
  const start = button("Export", "Save one HTML file that works with no kernel", () => {
    if (start.ariaDisabled === "true") return;
    start.ariaDisabled = "true";
    const finish = (message: string) => {
      note.textContent = note.title = message;
      start.ariaDisabled = "false";
    };
    void write()
      .then(() => "", messageOf)
      .then(finish);
  });
  start.className = "tg-link";
  return [note, start];
}
