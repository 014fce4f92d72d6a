import "./decisions.css";

import { button, checkbox, chooser, element, linked, newestOnly, searchBox } from "../../dom";
import type { Host } from "../../host";
import { acting, number, outcomeOf, place, setOptions } from "../whatif/shared";
import { asCSV, asText, type Decision, type Filter, filtered, isIn } from "./rows";

const PAGE = 100;
const SIGNS = { taken: "✓", refused: "✕", note: "•" };
const OVERRIDES = {
  forbid: ["Forbid", "Make a branch that leaves this value in memory"],
  allow: ["Allow", "Let this value be fused again"],
} as const;

export default function mount(el: HTMLElement, host: Host): void {
  const filter: Filter = { topic: "", outcome: "", search: "", onlySelected: false };
  let [all, kept]: [Decision[], Decision[]] = [[], []];
  let page = 0;

  const narrow = (change: Partial<Filter>) => {
    Object.assign(filter, change);
    turnTo(0);
  };
  const topics = chooser("Topic", (topic) => narrow({ topic }));
  const outcomes = chooser("Outcome", (outcome) => narrow({ outcome }));
  outcomes.append(
    new Option("any outcome", ""),
    ...Object.keys(SIGNS).map((each) => new Option(each)),
  );
  const search = searchBox("Search", (text) => narrow({ search: text }));
  const selected = checkbox("Selection only", (onlySelected) => narrow({ onlySelected }));
  const previous = button("‹", "Previous page", () => turnTo(page - 1));
  const next = button("›", "Next page", () => turnTo(page + 1));
  for (const each of [previous, next]) each.ariaLabel = each.title;
  const count = element("span", "tg-muted");
  count.role = "status";
  const saveText = button("Save as text", "Save the rows that pass the filters", () =>
    host.download("decisions.txt", "text/plain", asText(kept)),
  );
  const saveCSV = button("Save as CSV", saveText.title, () =>
    host.download("decisions.csv", "text/csv", asCSV(kept)),
  );

  const [outcome, refusal] = [element("div", "tg-outcome-line"), element("div", "tg-error")];
  refusal.role = "alert";
  const act = acting(host, el, refusal);
  const body = element("tbody", "");
  const titles = ["Outcome", "Topic", "Subject", "Reason", "Place", ""].map((each) =>
    element("th", "", each),
  );
  const head = element("thead", "", element("tr", "", ...titles));
  const empty = element("p", "tg-empty");
  const box = element(
    "div",
    "tg-rows tg-decisions-box",
    element("table", "tg-decisions", head, body),
    empty,
  );
  box.tabIndex = 0;
  const footer = [previous, next, count, element("span", "tg-spacer"), saveText, saveCSV];
  el.append(element("div", "tg-toolbar", topics, outcomes, search, selected.label));
  el.append(outcome, refusal, box, element("div", "tg-toolbar tg-decisions-footer", ...footer));

  function tableRow(row: Decision): HTMLElement {
    // A kernel's reason starts with its name, and a value's with the name of its operator.
    const isNamed = row.topic !== "fusion" && row.reason.startsWith(`${row.subject} `);
    const reason = isNamed ? row.reason.slice(row.subject.length + 1) : row.reason;
    const made = element(
      "tr",
      "",
      element(
        "td",
        `tg-decision-${row.outcome}`,
        element("span", "", SIGNS[row.outcome]),
        row.outcome,
      ),
      element("td", "tg-muted", row.topic),
      element("td", "", row.subject ? element("code", "", row.subject) : row.pass),
      element("td", "", reason),
      element("td", "", place(row.places, row.origins.length)),
      element("td", "", host.isOffline ? "" : overrideButton(row)),
    );
    made.dataset.topic = row.topic;
    made.cells[2]?.setAttribute("title", `${row.pass}: ${row.subject}`);
    return linked(made, row.origins, row.node);
  }

  function overrideButton({ override, subject }: Decision): HTMLElement | string {
    if (!override) return "";
    const [text, title] = OVERRIDES[override];
    const made = button(text, title, () => void act(override, { value: subject }));
    made.ariaLabel = `${text} the fusion of ${subject}`;
    made.dataset.subject = subject;
    return made;
  }

  function turnTo(wanted: number): void {
    draw(wanted);
    box.scrollTop = 0;
  }

  function draw(wanted = page): void {
    kept = filtered(all, filter, host.state.selection);
    const last = Math.max(0, Math.ceil(kept.length / PAGE) - 1);
    page = Math.max(0, Math.min(wanted, last));
    const shown = kept.slice(page * PAGE, (page + 1) * PAGE);
    const focused = [...body.querySelectorAll("button, tr")].find(
      (each) => each === document.activeElement,
    );
    body.replaceChildren(...shown.map(tableRow));
    if (focused instanceof HTMLElement) {
      const twin = [...body.querySelectorAll("button")].find(
        (b) => b.dataset.subject === focused.dataset.subject,
      );
      (twin ?? box).focus({ preventScroll: true });
    }
    previous.hidden = next.hidden = last === 0;
    previous.ariaDisabled = String(page === 0);
    next.ariaDisabled = String(page === last);
    const range = last
      ? `${number(page * PAGE + 1)}–${number(page * PAGE + shown.length)} of `
      : "";
    const whole = kept.length < all.length ? ` (${number(all.length)} in all)` : "";
    count.textContent = `${range}${number(kept.length)} ${kept.length === 1 ? "row" : "rows"}${whole}`;
    empty.hidden = kept.length > 0;
    empty.textContent = all.length
      ? "No decision passes the filters."
      : "No pass has left a decision or a remark.";
  }

  /** Rows come in batches. The first is drawn at once, unless that would lose the reader's page. */
  const newestRows = newestOnly();
  host.follow(["branch", "branches"], async () => {
    const { branch } = host.state;
    let rows: Decision[] = [];
    for (let total = 1; rows.length < total;) {
      const asked = host.ask<{ total: number; rows: Decision[] }>("rows", {
        branch,
        start: rows.length,
      });
      const batch = await newestRows(asked);
      const isFirst = rows.length === 0;
      [rows, total] = [rows.concat(batch.rows), batch.total];
      if (rows.length < total && !(isFirst && all.length === 0)) continue;
      all = rows;
      const names = new Set([...all.map((row) => row.topic), filter.topic].filter(Boolean));
      setOptions(topics, [
        new Option("any topic", ""),
        ...[...names].sort().map((each) => new Option(each)),
      ]);
      draw();
      if (isFirst) followSelection();
    }
  });

  function followSelection(): void {
    if (filter.onlySelected) turnTo(0);
    const isSelected = isIn(host.state.selection);
    const first = kept.findIndex(isSelected);
    const isOnShow = kept.slice(page * PAGE, (page + 1) * PAGE).some(isSelected);
    if (first >= 0 && !isOnShow) turnTo(Math.floor(first / PAGE));
  }
  host.follow(["selection"], followSelection);

  const newestOutcome = newestOnly();
  host.follow(["branch", "branches"], async () => {
    const { branch } = host.state;
    const parent = host.branches[branch]?.parent ?? null;
    refusal.textContent = "";
    outcome.hidden = parent === null || host.isOffline;
    if (parent === null || host.isOffline) return;
    const result = await newestOutcome(outcomeOf(host, parent, branch));
    const undo = element("button", "tg-link", "Undo");
    undo.onclick = () => host.update({ branch: parent });
    outcome.replaceChildren(result, undo);
  });
}
