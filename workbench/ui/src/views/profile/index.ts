// Measure a branch, and show where its time goes.

import { Sheet } from "../../charts/sheet";
import { button, chooser, element, fill, newestOnly } from "../../dom";
import type { Host } from "../../host";
import type { Page } from "./answers";

const POLL_MILLISECONDS = 400;

/** The pages that have a measurement of their own: its button, and what it does. */
const TASKS: Record<string, [string, string]> = {
  sweep: ["Sweep", "to time the model with other numbers of threads, or at other sizes."],
  values: ["Check values", "to see each kernel's range, NaNs and error against the interpreter."],
  compare: ["Measure", "to run two branches in turns, and compare them by origin."],
};
const PROFILING: [string, string] = ["Profile", "to run the model and time each kernel."];
const FILES: Record<string, [label: string, name: string, type: string]> = {
  csv: ["CSV", "profile.csv", "text/csv"],
  json: ["JSON", "profile.json", "application/json"],
  trace: ["Trace for Perfetto", "profile.trace.json", "application/json"],
};

export default function mount(el: HTMLElement, host: Host): () => void {
  const sheet = new Sheet(host);
  sheet.onChoose = ({ key }) => {
    if (!key || host.isOffline) return;
    const tune = element("button", "tg-link", "Tune this kernel");
    tune.onclick = () => host.show("tuner", key);
    sheet.details.firstElementChild?.append(tune);
  };
  let name = "overview";
  let timer: ReturnType<typeof setTimeout> | undefined;
  let isClosed = false;
  let hasStarted = false; // the measurement that is under way

  /** With no other branch chosen, it is the one that this came from, or else this very one. */
  const other = () => {
    const { branch, compare } = host.state;
    return compare ?? host.branches[branch]?.parent ?? branch;
  };
  const start = (task: string) =>
    host.attempt(() => {
      hasStarted = true;
      const choices = { threads: Number(threads.value), other: other(), varied: varied.value };
      return host.ask("start", { branch: host.state.branch, task, ...choices });
    });
  const measure = button("Profile", "", () => start(name in TASKS ? name : "profile"));
  measure.classList.add("tg-primary");
  const live = button("Live", "Keep running, and update the plots", () => start("live"));
  const stop = button("Stop", "", () => {
    host.attempt(() => host.askAtOnce("stop", {}).then(() => refresh("progress")));
  });
  const threads = chooser("Threads", () => undefined);
  const varied = chooser("What to vary", () => undefined);
  const others = chooser("Compare with", (value) => host.update({ compare: Number(value) }));
  const activity = element("span", "tg-muted");
  activity.role = "status";
  const saving = chooser("Save", (form) => {
    saving.value = "";
    host.attempt(async () => {
      const [, file, type] = FILES[form] ?? [];
      const { branch } = host.state;
      if (file && type) host.download(file, type, await host.ask("export", { branch, form }));
      else sheet.save();
    });
  });
  const forms = Object.entries(FILES).map(([form, [label]]) => new Option(label, form));
  saving.append(new Option("Save…", ""), new Option("This plot as SVG", "svg"), ...forms);
  const controls = [measure, live, stop, threads, varied, others, activity];
  const spacer = element("span", "tg-spacer");
  const toolbar = element("div", "tg-toolbar", ...controls, spacer, ...sheet.zoomButtons, saving);
  const tabs = element("div", "tg-sheet-pages");
  const notice = element("div", "tg-error");
  toolbar.hidden = true;
  el.append(toolbar, tabs, notice, sheet.summary, sheet.el, sheet.details);

  function turnTo(wanted: string): Promise<void> {
    name = wanted;
    sheet.turnOver();
    return refresh(stop.hidden ? "page" : "progress");
  }

  function showControls(page: Page): void {
    const [title] = TASKS[name] ?? PROFILING;
    const [chosen, most] = page.threads;
    const counts = Array.from({ length: most }, (_, index) => String(index + 1));
    fill(threads, counts.map((n) => [n, `${n} thread${n === "1" ? "" : "s"}`]), String(chosen));
    fill(varied, page.variables.map((each) => [each, `Vary ${each}`]), "threads");
    const { branch } = host.state;
    const labels = host.branches.map(({ label }, n) => (n === branch ? "itself" : label));
    fill(others, labels.map((label, n) => [String(n), `Against ${label}`]), "");
    others.value = String(other());
    measure.textContent = title;
    measure.hidden = threads.hidden = host.isOffline || page.isRunning;
    live.hidden = measure.hidden || name in TASKS;
    varied.hidden = measure.hidden || name !== "sweep";
    others.hidden = name !== "compare";
    stop.hidden = host.isOffline || !page.isRunning;
    activity.textContent = stop.hidden ? "" : (page.activity ?? "Starting");
    for (const option of forms) option.disabled = !page.hasProfile;
    toolbar.hidden = false;
    if (!tabs.firstChild) {
      for (const [each, label] of Object.entries(page.pages)) {
        const tab = tabs.appendChild(button(label, "", () => host.attempt(() => turnTo(each))));
        tab.value = each;
      }
    }
    for (const tab of tabs.querySelectorAll("button")) tab.ariaPressed = String(tab.value === name);
  }

  const newest = newestOnly();
  async function refresh(request: "page" | "progress"): Promise<void> {
    clearTimeout(timer);
    const { branch } = host.state;
    const place = name === "compare" ? { branch, name, other: other() } : { branch, name };
    const isLive = request === "progress";
    const asked = isLive ? host.askAtOnce<Page>(request, place) : host.ask<Page>(request, place);
    const page = await newest(asked);
    if (isLive && !page.isRunning) {
      hasStarted = false;
      host.attempt(() => host.ask("announce_end", {}));
    }
    showControls(page);
    const [title, purpose] = TASKS[name] ?? PROFILING;
    const stale = page.stale && `Stale: measured on “${page.stale}”, before the change.`;
    notice.textContent = page.failure || stale;
    const idle = host.isOffline ? "This was not measured." : `Press ${title} ${purpose}`;
    sheet.show(page, page.problem || (stop.hidden ? idle : "Measuring…"), page.isRunning);
    if (stop.hidden || isClosed) return;
    timer = setTimeout(() => host.attempt(() => refresh("progress")), POLL_MILLISECONDS);
  }

  host.follow(["branch", "branches", "compare"], () => refresh("page"));
  // What if sends this from its Measure button.
  el.addEventListener("tensorglass:intent", (event) => {
    if ((event as CustomEvent<string>).detail !== "measure") return;
    host.attempt(() => turnTo("compare").then(() => start("compare")));
  });
  return () => {
    isClosed = true;
    // Nobody could stop it otherwise.
    if (hasStarted) host.attempt(() => host.askAtOnce("stop", {}));
    clearTimeout(timer);
    sheet.dispose();
  };
}
