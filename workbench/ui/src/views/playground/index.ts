// The schedule playground: controls on one kernel, and all that follows from them.

import { button, chooser, element, messageOf, newestOnly } from "../../dom";
import type { Host } from "../../host";
import { type Kernel, selectedKernel } from "../loops/kernels";
import { Accesses } from "./accesses";
import type { Arrangement, Scheduled, Settings } from "./answers";
import { Code } from "./code";
import { Controls } from "./controls";
import { oneAtATime } from "../../pacing";
import { TimingTable } from "./timings";
import "./playground.css";

const NAIVE: Settings = { sizes: {}, tiles: {}, order: [], switches: [] };

export default function mount(el: HTMLElement, host: Host): (() => void) | undefined {
  if (host.isOffline) {
    const why = "The playground compiles and times code, so it needs a running kernel.";
    el.append(element("p", "tg-empty", why));
    return;
  }
  const playground = new Playground(el, host);
  host.follow(["branch", "branches", "function", "selection"], () => playground.follow());
  return () => playground.stop();
}

class Playground {
  private readonly kernels = chooser("Kernel", (name) => {
    this.open(name);
    this.host.update({ function: name });
  });
  private readonly controls = new Controls(
    () => this.settings,
    (change) => this.change(change),
  );
  private readonly code = new Code();
  private readonly accesses: Accesses;
  private readonly timings: TimingTable;
  private readonly problem = element("div", "tg-error");
  private readonly content: HTMLElement;
  private readonly empty = element("p", "tg-empty", "This compilation has no kernel yet.");
  private readonly copy = button("Copy", "Copy the steps as Python", () => void this.copyPython());
  private readonly arrange = oneAtATime(() => this.fetch());
  private readonly newest = newestOnly();
  /** Each kernel keeps its settings while another is shown. */
  private readonly settingsOf = new Map<string, Settings>();
  private kernel = "";
  private branch = 0;
  private followedFunction: string | null = null;
  private followedSelection = "";
  private result: Scheduled | null = null;

  constructor(
    el: HTMLElement,
    private readonly host: Host,
  ) {
    this.accesses = new Accesses(host, (store) => this.code.point(store));
    this.timings = new TimingTable(host);
    const python = button("Python", "Show the steps in place of the loops", () => {
      python.ariaPressed = String((this.code.isPython = !this.code.isPython));
      this.code.show();
    });
    python.ariaPressed = "false";
    const reset = button("Reset", "Go back to the first schedule", () => {
      this.controls.forget();
      this.change({ ...NAIVE, sizes: this.settings.sizes });
    });
    const save = button("Save", "Save the steps and the loop nest as text", () => {
      if (this.result) host.download(`${this.kernel}.txt`, "text/plain", this.result.text);
    });
    const spacer = element("span", "tg-spacer");
    const toolbar = element(
      "div",
      "tg-toolbar",
      this.kernels,
      this.controls.sizes,
      spacer,
      reset,
      python,
      this.copy,
      save,
    );
    const middle = element("div", "tg-play-middle", this.controls.panel, this.code.el);
    const body = element(
      "div",
      "tg-play-body",
      this.controls.orderRow,
      middle,
      this.timings.el,
      this.accesses.el,
    );
    this.content = element("div", "tg-play", toolbar, this.problem, body);
    this.content.hidden = this.empty.hidden = true;
    this.problem.role = "alert";
    el.append(this.content, this.empty);
  }

  private get settings(): Settings {
    return this.settingsOf.get(this.kernel) ?? NAIVE;
  }

  /** Show the kernel that was chosen or selected elsewhere, and otherwise stay. */
  async follow(): Promise<void> {
    const { branch, function: chosen, selection } = this.host.state;
    const kernels = await this.newest(this.host.ask<Kernel[]>("kernels", { branch }));
    const named = (name: string | null) => kernels.find((each) => each.name === name);
    const selected = JSON.stringify(selection);
    const kernel =
      (chosen === this.followedFunction ? undefined : named(chosen)) ??
      (selected === this.followedSelection
        ? undefined
        : selectedKernel(kernels, selection, this.kernel)) ??
      named(this.kernel) ??
      kernels[0];
    if (kernel) [this.followedFunction, this.followedSelection] = [chosen, selected];
    this.content.hidden = !kernel;
    this.empty.hidden = !!kernel;
    if (!kernel) {
      this.stop();
      return;
    }
    this.kernels.replaceChildren(...kernels.map(({ name }) => new Option(name, name)));
    this.kernels.value = kernel.name;
    if (kernel.name !== this.kernel || branch !== this.branch) this.open(kernel.name);
  }

  stop(): void {
    this.kernel = "";
    this.timings.stop();
    this.accesses.pause();
  }

  private open(kernel: string): void {
    [this.kernel, this.branch] = [kernel, this.host.state.branch];
    this.controls.forget();
    this.timings.clear();
    this.accesses.rewind();
    this.arrange();
  }

  private change(change: Partial<Settings>): void {
    const isResized = (change.sizes ?? this.settings.sizes) !== this.settings.sizes;
    this.settingsOf.set(this.kernel, { ...this.settings, ...change });
    this.timings.stop();
    this.timings.outdate(isResized);
    this.copy.textContent = "Copy";
    this.arrange();
  }

  private async fetch(): Promise<void> {
    const { branch, kernel, settings } = this;
    if (!kernel) return;
    try {
      const answer = await this.host.ask<Arrangement>("arrange", { branch, kernel, settings });
      if (kernel !== this.kernel) return;
      // The answer's order has a place for each new tile.
      const question = {
        branch,
        kernel,
        settings: { ...settings, order: answer.order.map(([key]) => key) },
      };
      const isCurrent = settings === this.settings && branch === this.branch;
      if (isCurrent) {
        this.settingsOf.set(kernel, question.settings);
        this.controls.show(answer);
      }
      this.showProblem("", !answer.result);
      if (!answer.result) return;
      this.result = answer.result;
      this.code.show(answer.result);
      this.accesses.show(question, answer.result);
      if (isCurrent) this.timings.measure(question);
    } catch (error) {
      this.showProblem(messageOf(error), true);
    }
  }

  /** What the last legal settings gave stays in view, faded. */
  private showProblem(message: string, isRefused: boolean): void {
    this.problem.textContent = message;
    this.content.classList.toggle("tg-play-refused", isRefused);
  }

  private async copyPython(): Promise<void> {
    const text = this.result?.python ?? "";
    try {
      await navigator.clipboard.writeText(text);
      this.copy.textContent = "Copied";
    } catch {
      // A page that is served without HTTPS has no clipboard.
      this.host.download(`${this.kernel}.py`, "text/x-python", text);
    }
  }
}
