// The measured times. A measurement of other settings stays in view, marked stale.

import { button, count, element, messageOf } from "../../dom";
import type { Host } from "../../host";
import type { Contender, Measurement, Outcome, Question, Timings } from "./answers";
import { oneAtATime } from "../../pacing";

const SETTLE_MILLISECONDS = 250; // the controls must rest for this long first
const POLL_MILLISECONDS = 150;
const LABELS: Record<Contender, string> = { yours: "Yours", naive: "Naive", default: "Default" };
const HEADINGS = ["", "Median", "Spread", "GFLOP/s", "Speed-up", ""];

interface Row {
  outcome: Outcome | null;
  flops: number;
  isStale: boolean;
}

export class TimingTable {
  readonly el = element("table", "tg-table tg-play-timings");
  private readonly body = element("tbody", "");
  private readonly client = Math.random().toString(36).slice(2);
  private readonly poll = oneAtATime(() => this.fetch());
  private rows = new Map<Contender, Row>();
  private question: Question | null = null;
  private round = 0;
  private timer: number | undefined;

  constructor(private readonly host: Host) {
    const again = button("Measure again", "Time all three once more", () => {
      this.round = Date.now();
      this.outdate(true);
      this.poll();
    });
    again.className = "tg-link";
    const cells = HEADINGS.map((text) => element("th", "tg-right", text));
    this.el.append(
      element("thead", "", element("tr", "", element("th", "tg-play-title", "Time on the CPU"), ...cells)),
      this.body,
    );
    cells.at(-1)?.append(again);
    this.clear();
  }

  clear(): void {
    this.stop();
    const names = Object.keys(LABELS) as Contender[];
    this.rows = new Map(names.map((name) => [name, { outcome: null, flops: 0, isStale: true }]));
    this.draw();
  }

  /** The settings have changed. New sizes make the baselines stale too. */
  outdate(isAll: boolean): void {
    for (const [name, row] of this.rows) row.isStale ||= isAll || name === "yours";
    this.draw();
  }

  measure(question: Question): void {
    this.question = question;
    this.pollIn(SETTLE_MILLISECONDS);
    this.draw();
  }

  stop(): void {
    this.question = null;
    clearTimeout(this.timer);
  }

  private pollIn(milliseconds: number): void {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(this.poll, milliseconds);
  }

  private async fetch(): Promise<void> {
    const { question, round, client } = this;
    if (!question) return;
    const { flops, results } = await this.host
      .ask<Timings>("measure", { ...question, client, round })
      .catch((error: unknown): Timings => {
        const failure = { error: messageOf(error) };
        return { flops: 0, results: { yours: failure, naive: failure, default: failure } };
      });
    if (question !== this.question || round !== this.round) return;
    for (const name of this.rows.keys()) {
      if (results[name]) this.rows.set(name, { outcome: results[name], flops, isStale: false });
    }
    if (Object.values(results).includes(null)) this.pollIn(POLL_MILLISECONDS);
    this.draw();
  }

  private draw(): void {
    const medians = [...this.rows.values()].map((row) => measured(row)?.median ?? 0);
    const naive = this.rows.get("naive");
    const rows = [...this.rows].map(([name, row]) => {
      const line = element("tr", "", element("td", "", LABELS[name]));
      line.dataset.state = row.isStale ? "stale" : "fresh";
      const result = measured(row);
      const waiting = [row.outcome ? "stale" : "", this.question ? "measuring…" : ""];
      const status = row.isStale ? waiting.filter(Boolean).join(", ") : "";
      if (!result) {
        const text =
          row.outcome && "error" in row.outcome && !row.isStale ? row.outcome.error : status;
        line.append(Object.assign(element("td", "tg-muted", text), { colSpan: HEADINGS.length }));
        return line;
      }
      const bar = element("div", "tg-play-bar");
      bar.style.width = `${((100 * result.median) / Math.max(...medians)).toFixed(2)}%`;
      const baseline = naive?.flops === row.flops ? measured(naive) : null;
      const figures = [
        duration(result.median),
        result.runs > 1 ? `±${((100 * result.spread) / result.median).toFixed(0)}%` : "one run",
        row.flops ? rounded(row.flops / result.median / 1e9) : "–",
        baseline ? `${rounded(baseline.median / result.median)}×` : "",
      ];
      const setting = `${count(result.runs, "run")}, with ${count(result.threads, "thread")} to use.`;
      line.title = `${setting} The spread is half the interquartile range.`;
      line.append(
        element("td", "", bar),
        ...figures.map((text) => element("td", "tg-right", text)),
      );
      line.append(status ? element("td", "tg-right", status) : verdict(result));
      return line;
    });
    this.body.replaceChildren(...rows);
  }
}

function measured({ outcome }: Row): Measurement | null {
  return outcome && "median" in outcome ? outcome : null;
}

function verdict({ fault, reference, isReference }: Measurement): HTMLElement {
  const text = fault ? "✗ wrong result" : isReference ? "the reference" : "✓ correct";
  const cell = element("td", `tg-right ${fault ? "tg-play-wrong" : "tg-muted"}`, text);
  cell.title = `Compared with ${reference}. ${fault ?? ""}`;
  return cell;
}

function rounded(value: number): string {
  return value >= 100 ? value.toFixed(0) : value.toPrecision(value >= 1 ? 3 : 2);
}

function duration(seconds: number): string {
  if (seconds >= 1) return `${rounded(seconds)} s`;
  return seconds >= 1e-3 ? `${rounded(seconds * 1e3)} ms` : `${rounded(seconds * 1e6)} µs`;
}
