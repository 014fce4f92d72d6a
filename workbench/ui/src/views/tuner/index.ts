// Search for a faster schedule of one kernel, and show each trial as it arrives.

import type { Blocks } from "../../charts/marks";
import { Sheet } from "../../charts/sheet";
import { button, chooser, element, fill, newestOnly } from "../../dom";
import type { Host } from "../../host";
import { type Kernel, selectedKernel } from "../loops/kernels";
import "./tuner.css";

/** What workbench/python/views/tuner sends. */
interface Page extends Blocks {
  pages: Record<string, string>;
  trials: number;
  isRunning: boolean;
  activity: string;
  /** The error that ended the search. */
  failure: string;
  isConfirmed: boolean;
  hasWinner: boolean;
}

const POLL_MILLISECONDS = 500;
const BUDGETS = [32, 100, 300, 1000];

export default function mount(el: HTMLElement, host: Host): () => void {
  const sheet = new Sheet(host);
  let name = "overview";
  let timer: ReturnType<typeof setTimeout> | undefined;
  let isClosed = false;
  let started: object | undefined; // the search that is under way, if this view began it
  let asked = ""; // the kernel that Profile has sent, until its search starts
  let followedSelection = "";

  const place = () => ({ branch: host.state.branch, kernel: kernels.value });
  const start = async (trials: number) => {
    started = place();
    await host.ask("start", { ...started, tuner: tuners.value, trials });
    await refresh();
  };
  const kernels = chooser("Kernel", () => host.attempt(() => turnTo(name)));
  const tuners = chooser("Tuner", () => undefined);
  const budget = chooser("Trials", () => undefined);
  fill(budget, BUDGETS.map((n) => [String(n), `${String(n)} trials`]), "100");
  const tune = button("Tune", "", () => host.attempt(() => start(Number(budget.value))));
  tune.classList.add("tg-primary");
  const stop = button("Stop", "The trials so far are kept", () => {
    host.attempt(() => host.askAtOnce("stop", place()).then(refresh));
  });
  const confirm = button("Confirm", "Measure the best again, in turns with the default", () => {
    host.attempt(() => start(0));
  });
  const apply = button("Apply the winner", "Make a branch, and compare it with this one", () => {
    host.attempt(() => host.ask("apply", place()).then(() => host.show("profile", "measure")));
  });
  const save = button("Save the log", "For records= in tg.compile", () => {
    host.attempt(async () => {
      host.download("tuning.jsonl", "application/jsonl", await host.ask("log", place()));
    });
  });
  const savePlots = button("SVG", "Save the plots", () => host.attempt(() => sheet.save()));
  const activity = element("span", "tg-muted");
  activity.role = "status";
  const controls = [kernels, tuners, budget, tune, stop, confirm, apply, activity];
  const spacer = element("span", "tg-spacer");
  const toolbar = element("div", "tg-toolbar", ...controls, spacer, save, savePlots);
  const notice = element("div", "tg-error");
  const tabs = element("div", "tg-sheet-pages");
  const listing = (ariaLabel: string) =>
    Object.assign(element("pre", "tg-code"), { ariaLabel, tabIndex: 0 });
  const [schedule, assembly] = [listing("Schedule"), listing("Assembly")];
  const code = element("div", "tg-tuner-code", schedule, assembly);
  toolbar.hidden = code.hidden = true;
  el.append(toolbar, tabs, notice, sheet.summary, sheet.el, sheet.details, code);

  const newestCode = newestOnly();
  sheet.onChoose = ({ key }) =>
    host.attempt(async () => {
      const trial = { ...place(), trial: Number(key) };
      const texts = await newestCode(host.ask<{ schedule: string; assembly: string }>("code", trial));
      [schedule.textContent, assembly.textContent] = [texts.schedule, texts.assembly];
      code.hidden = false;
      await refresh(); // the plots have less room now
    });

  function turnTo(wanted: string): Promise<void> {
    [name, code.hidden, notice.textContent] = [wanted, true, ""];
    sheet.turnOver();
    return refresh();
  }

  function showControls(page: Page): void {
    tune.textContent = page.trials ? "Resume" : "Tune";
    tune.hidden = tuners.hidden = budget.hidden = kernels.disabled = page.isRunning;
    stop.hidden = !page.isRunning;
    confirm.hidden = page.isRunning || page.isConfirmed || !page.trials;
    apply.hidden = page.isRunning || !page.hasWinner;
    save.hidden = !page.trials;
    savePlots.hidden = !page.blocks.some(({ chart }) => chart);
    activity.textContent = page.isRunning ? page.activity : "";
    toolbar.hidden = tabs.hidden = false;
    if (!tabs.firstChild) {
      for (const [each, label] of Object.entries(page.pages)) {
        const tab = tabs.appendChild(button(label, "", () => host.attempt(() => turnTo(each))));
        tab.value = each;
      }
    }
    for (const tab of tabs.querySelectorAll("button")) tab.ariaPressed = String(tab.value === name);
  }

  const newest = newestOnly();
  async function refresh(): Promise<void> {
    clearTimeout(timer);
    const page = await newest(host.askAtOnce<Page>("page", { ...place(), name }));
    showControls(page);
    if (page.failure) notice.textContent = page.failure;
    const idle = page.isRunning ? "Building the first candidates…" : "Press Tune to search.";
    sheet.show(page, page.trials ? "No trial has failed." : idle, page.isRunning);
    if (!page.isRunning || isClosed) return;
    notice.textContent = "";
    timer = setTimeout(() => host.attempt(refresh), POLL_MILLISECONDS);
  }

  const newestList = newestOnly();
  async function open(): Promise<void> {
    const offered = await host.ask<[string, string][]>("tuners", {});
    fill(tuners, offered, offered[0]?.[0] ?? "");
    const listed = await newestList(host.ask<Kernel[]>("kernels", { branch: host.state.branch }));
    const names = listed.map((each) => each.name);
    const { selection } = host.state;
    // A search that is under way stays on show, since its Stop button is here.
    const follows = !kernels.disabled && JSON.stringify(selection) !== followedSelection;
    const selected = follows ? selectedKernel(listed, selection, kernels.value)?.name : undefined;
    const wanted = asked;
    const wishes = [wanted, selected ?? "", kernels.value, ...names];
    const chosen = wishes.find((each) => names.includes(each)) ?? "";
    [asked, followedSelection] = ["", JSON.stringify(selection)];
    if (chosen !== kernels.value) [code.hidden, sheet.details.hidden] = [true, true];
    fill(kernels, names.map((each) => [each, each]), chosen);
    kernels.value = chosen;
    const refusal = `${wanted} has no knobs: only built-in kernels with a reduction do.`;
    notice.textContent = wanted && wanted !== chosen ? refusal : "";
    if (!chosen) {
      toolbar.hidden = tabs.hidden = true;
      sheet.show({ blocks: [], subjects: [], summary: [] }, "No kernel here has knobs.");
    } else await (wanted === chosen ? start(Number(budget.value)) : refresh());
  }

  host.follow(["branch", "branches", "selection"], open);
  // Profile sends a kernel's name from its button.
  el.addEventListener("tensorglass:intent", (event) => {
    [asked, code.hidden] = [(event as CustomEvent<string>).detail, true];
    host.attempt(open);
  });
  return () => {
    isClosed = true;
    // Nobody could stop it otherwise.
    const search = started;
    if (search && !stop.hidden) host.attempt(() => host.askAtOnce("stop", search));
    clearTimeout(timer);
    sheet.dispose();
  };
}
