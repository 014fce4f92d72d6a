// The charts and tables of a page, and below them the details of what was last chosen.

import { button, element, linked } from "../dom";
import type { Host } from "../host";
import { standalone } from "../saving";
import type { Blocks, Subject, Tie } from "./marks";
import { drawChart, shape } from "./chart";
import { drawTable, type Order } from "./table";
import "./charts.css";

const SIDE_BY_SIDE_PIXELS = 780;
const SPARE_PIXELS = 130; // under a plot, for its caption and the details
const MOST_ZOOM = 64;
const LEADS = {
  source: "Layers",
  graph: "Graph",
  loops: "Loops and assembly",
  playground: "Schedule",
};

export class Sheet {
  readonly summary = element("div", "tg-sheet-summary");
  readonly el = element("div", "tg-rows tg-sheet");
  readonly details = element("div", "tg-sheet-details");
  readonly zoomButtons = [
    button("−", "Zoom out", () => this.zoomBy(1 / 2)),
    button("+", "Zoom in", () => this.zoomBy(2)),
  ];
  /** Called with what was chosen, once `details` describes it. */
  onChoose: (subject: Subject) => void = () => undefined;
  private readonly watcher = new ResizeObserver(() => {
    if (this.el.clientWidth !== this.width) this.draw();
  });
  private page: Blocks | undefined;
  private hint = "";
  private width = 0;
  private zoom = 1;
  private order: Order | undefined;
  private isPressed = false;

  /** Two charts stand side by side if there is room, unless they share an axis: `isStacked`. */
  constructor(
    private readonly host: Host,
    private readonly isStacked = false,
  ) {
    this.el.tabIndex = 0;
    this.el.ariaLabel = "Plots. Up and Down move, and Enter selects.";
    this.details.hidden = true;
    this.watcher.observe(this.el);
    // A mark that a live update replaced between press and release would get no click.
    this.el.onpointerdown = () => (this.isPressed = true);
    this.el.onpointerup = this.el.onpointerleave = () => (this.isPressed = false);
    this.el.addEventListener("click", ({ target }) => this.choose(target));
    this.el.addEventListener("keydown", ({ key, target }) => {
      if (key === "Enter") this.choose(target);
    });
    host.follow(["selection"], () => (this.details.hidden ||= !host.isSelectedHere));
  }

  /** `hint` stands in for a page that has nothing on it. */
  show(page: Blocks, hint: string, isLive = false): void {
    const figures = page.summary.map(([what, text]) =>
      element("span", "", element("span", "tg-muted", what), ` ${text}`),
    );
    this.summary.replaceChildren(...figures);
    [this.page, this.hint] = [page, hint];
    if (!this.isPressed || !isLive) this.draw();
  }

  turnOver(): void {
    [this.zoom, this.order, this.details.hidden] = [1, undefined, true];
    this.el.scrollTo(0, 0);
  }

  save(): void {
    const charts = [...this.el.querySelectorAll("svg")];
    if (charts.length === 0) throw new Error("This page has no plot to save.");
    for (const chart of charts) {
      const [name = "plot"] = chart.ariaLabel?.split(":") ?? [];
      this.host.download(`${name}.svg`, "image/svg+xml", standalone(chart));
    }
  }

  dispose(): void {
    this.watcher.disconnect();
  }

  private zoomBy(factor: number): void {
    const { scrollLeft, clientWidth } = this.el;
    const before = this.zoom;
    this.zoom = Math.min(MOST_ZOOM, Math.max(1, before * factor));
    this.draw();
    this.el.scrollLeft = ((scrollLeft + clientWidth / 2) * this.zoom) / before - clientWidth / 2;
  }

  private draw(): void {
    this.width = this.el.clientWidth;
    if (!this.page || !this.width) return;
    const { blocks, subjects } = this.page;
    const before = [...this.el.querySelectorAll("*")];
    const focused = before.findIndex((el) => el === document.activeElement);
    const tie: Tie = (el, number) => {
      const subject = subjects[number ?? -1];
      if (!subject) return;
      el.dataset.subject = String(number);
      if (subject.origins.length + subject.nodes.length) {
        linked(el, subject.origins, subject.nodes.join(" "));
      }
      const words = [subject.heading, ...subject.facts];
      el.ariaLabel = words.slice(0, 2).join(": ");
      if (el instanceof SVGElement) el.append(shape("title", "", {}, words.join("\n")));
    };
    const isPair = !this.isStacked && blocks.length === 2 && this.width >= SIDE_BY_SIDE_PIXELS;
    const shares = isPair ? [0.55, 0.45] : [];
    const stacked = this.isStacked ? blocks.filter(({ chart }) => chart).length : 1;
    // The details may come and go, and the plots should not jump when they do.
    const height = (this.el.clientHeight + this.details.offsetHeight - SPARE_PIXELS) / stacked;
    const drawn = blocks.map(({ chart, table }, index) => {
      if (table) {
        return drawTable(table, this.order, tie, (order) => {
          this.order = order;
          this.draw();
        });
      }
      if (!chart) return "";
      const width = Math.floor((this.width * (shares[index] ?? 1) - 21) * this.zoom);
      const caption = element("figcaption", "tg-muted", chart.caption);
      caption.style.maxWidth = `${String(width)}px`;
      return element("figure", "", drawChart(chart, width, height, tie), caption);
    });
    this.el.replaceChildren(...(drawn.length ? drawn : [element("p", "tg-empty", this.hint)]));
    for (const each of this.zoomButtons) each.hidden = !blocks[0]?.chart?.can_zoom;
    if (focused < 0) return;
    const again = this.el.querySelectorAll<HTMLElement>("*")[focused] ?? this.el;
    if (again.tabIndex < 0) again.tabIndex = -1;
    again.focus({ preventScroll: true });
  }

  /** The frame selects the mark's origins. This does the rest. */
  private choose(target: EventTarget | null): void {
    const mark = target instanceof Element && target.closest<HTMLElement>("[data-subject]");
    const subject = mark ? this.page?.subjects[Number(mark.dataset.subject)] : undefined;
    if (!subject) return;
    this.describe(subject);
    this.onChoose(subject);
    if (subject.step !== null) this.host.update({ step: subject.step });
    // Not before the frame has seen the click.
    if (subject.view) setTimeout(() => this.host.show(subject.view));
  }

  private describe({ heading, facts, layers, nodes, step }: Subject): void {
    const leads = Object.entries(step !== null ? { diff: "IR" } : nodes.length ? LEADS : {});
    const links = leads.map(([view, name]) => {
      const link = element("button", "tg-link", name);
      link.hidden = view === "playground" && this.host.isOffline;
      link.onclick = () => this.host.show(view);
      return link;
    });
    const all = layers.length ? [...facts, `From ${layers.join(", ")}`] : facts;
    this.details.replaceChildren(
      element("div", "", element("b", "", heading), ...links),
      element("div", "tg-muted", ...all.map((fact) => element("span", "", fact))),
    );
    this.details.hidden = false;
  }
}
