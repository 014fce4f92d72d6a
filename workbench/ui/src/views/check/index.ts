import { button, element, messageOf, newestOnly } from "../../dom";
import type { Host } from "../../host";
import "./check.css";

interface Finding {
  html: string;
  text: string;
}

interface Progress {
  html: string;
  activity: string;
}

const RUN = "Check every stage";
const INVITATION =
  "Run the program after every pass, on seeded random inputs. If a pass changes the result, " +
  "it is named, and the program is shrunk to a small one that it still gets wrong. " +
  "To use your own inputs, call explorer.trace.blame(*inputs).";
const NO_KERNEL = "This branch was not checked before it was exported. Checking needs a kernel.";

export default function mount(el: HTMLElement, host: Host): () => void {
  let finding: Finding | null = null;
  let running: number | null = null; // the branch that is being checked
  let isStopping = false;
  let shown: string | undefined;

  const run = button(RUN, "Run the program after every pass, and compare the results", () => {
    if (running === null) void check(host.state.branch);
    else isStopping = true;
  });
  run.classList.add("tg-primary");
  run.hidden = host.isOffline;
  const status = element("span", "tg-muted tg-check-activity", host.isOffline ? "Checking needs a kernel." : "");
  status.role = "status";
  const save = button("Save as text", "Download the finding and its reproducer", () => {
    if (finding) host.download("check.txt", "text/plain", finding.text + "\n");
  });
  const problem = element("div", "tg-error");
  const body = element("div", "tg-scroll tg-check-findings");
  el.append(element("div", "tg-toolbar", run, status, save), problem, body);

  function show(html: string): void {
    if (html === shown) return;
    body.innerHTML = shown = html;
    if (!html) body.append(element("p", "tg-empty", host.isOffline ? NO_KERNEL : INVITATION));
    markStep();
  }

  /** The current step is also the one stop that the Tab key makes among the steps. */
  function markStep(): void {
    for (const row of body.querySelectorAll<HTMLElement>("[data-step]")) {
      const isCurrent = Number(row.dataset.step) === host.state.step;
      row.ariaCurrent = isCurrent ? "step" : null;
      row.tabIndex = isCurrent ? 0 : -1;
    }
  }

  const newest = newestOnly();
  async function draw(): Promise<void> {
    const { branch } = host.state;
    if (running === branch) return;
    const params = { branch, with_data: !host.isOffline };
    finding = await newest(host.ask<Finding | null>("latest", params));
    save.disabled = !finding;
    if (running !== branch) show(finding?.html ?? "");
  }

  async function check(branch: number): Promise<void> {
    [running, isStopping] = [branch, false];
    [run.textContent, status.textContent, problem.textContent] = ["Stop", "Starting…", ""];
    const started = performance.now();
    try {
      await host.ask("start", { branch });
      let progress: Progress | null;
      while ((progress = await host.ask<Progress | null>(next(), { branch }))) {
        const seconds = Math.round((performance.now() - started) / 1000);
        status.textContent = `${progress.activity} · ${String(seconds)} s`;
        if (branch === host.state.branch) show(progress.html);
      }
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    running = null;
    [run.textContent, status.textContent] = [RUN, ""];
    await draw().catch(() => null);
  }
  const next = () => (isStopping ? "stop" : "advance");

  async function copy(source: HTMLElement): Promise<void> {
    const script = body.querySelector(".tg-check-reproducer");
    if (!script) return;
    try {
      await navigator.clipboard.writeText(script.textContent);
      source.textContent = "Copied";
    } catch {
      // A page that is not served securely has no clipboard.
      getSelection()?.selectAllChildren(script);
      source.textContent = "Selected: press Ctrl+C";
    }
  }

  body.onclick = ({ target }) => {
    const pressed = (target as Element).closest<HTMLElement>("[data-step], [data-copy]");
    if (pressed?.dataset.step) host.update({ step: Number(pressed.dataset.step) });
    else if (pressed) void copy(pressed);
  };
  body.onkeydown = (event) => {
    const row = (event.target as Element).closest("[data-step]");
    if (!row || !["ArrowUp", "ArrowDown"].includes(event.key)) return;
    const other = event.key === "ArrowUp" ? row.previousElementSibling : row.nextElementSibling;
    (other as HTMLElement | null)?.focus();
    event.preventDefault();
  };

  // A check that is made from Python tells nobody, so look again whenever the user comes here.
  const look = () => void draw().catch(() => null);
  const watcher = new IntersectionObserver(([entry]) => {
    if (entry?.isIntersecting) look();
  });
  watcher.observe(el);
  el.onpointerenter = look;
  host.follow(["branch"], () => {
    problem.textContent = "";
    return draw();
  });
  host.follow(["step"], markStep);

  return () => {
    isStopping = true;
    watcher.disconnect();
  };
}
