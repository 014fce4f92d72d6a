import { button, checkbox, count, element, newestOnly } from "../../dom";
import type { Host } from "../../host";
import type { Line, Obstacle, Stop } from "./answers";
import { Code } from "./code";
import { Side } from "./side";
import "./debugger.css";

const COMMANDS = [
  { name: "run", key: "c", label: "Run", hint: "Continue to a breakpoint or the end, or stop" },
  { name: "step", key: "s", label: "Step", hint: "Run one instruction, going into a call" },
  { name: "step_over", key: "n", label: "Step over", hint: "Run one instruction, or a whole call" },
  { name: "step_out", key: "o", label: "Step out", hint: "Run until this function returns" },
  { name: "restart", key: "r", label: "Restart", hint: "Go back to the first instruction" },
];
const SIGNS: Partial<Record<Stop["status"], string>> = {
  breakpoint: "●",
  nan: "!",
  error: "✗",
  finished: "✓",
};
const OWN_INPUTS = "To use your own inputs, call explorer.trace.debug(*inputs).";

export default function mount(el: HTMLElement, host: Host): () => void {
  let stop: Stop | null = null;
  let shown = ""; // all of `stop`, to tell whether anything has changed
  let place = ""; // enough of it to tell whether the debugger has moved
  let frame = 0;
  let isRunning = false;
  let isStopping = false;

  const code = new Code(([fn, where], isOn) => {
    change("set_break", { where, function: fn, is_on: isOn });
  });
  const side = new Side(host, (chosen) => {
    frame = chosen;
    host.attempt(look);
  });
  const commands = COMMANDS.map(({ name, key, label, hint }) => {
    const made = button(label, `${hint} (${key.toUpperCase()})`, () => press(name));
    made.ariaKeyShortcuts = key;
    made.classList.toggle("tg-primary", name === "run");
    return { name, made };
  });
  const nans = checkbox("Stop at the first NaN", (isOn) => change("watch_nans", { is_on: isOn }));
  const named = element("input", "tg-search");
  named.placeholder = "Break at a name";
  named.ariaLabel = named.title = "Break at a kernel, a builtin or a function: type its name";
  named.onkeydown = ({ key }) => {
    if (key !== "Enter" || !named.value.trim()) return;
    change("set_break", { where: named.value.trim(), function: null, is_on: true });
    named.select();
  };
  const clear = button("", "Remove every breakpoint", () => {
    code.el.focus({ preventScroll: true }); // This button is about to be hidden.
    change("clear_breaks", {});
  });
  const inputs = element("span", "tg-muted");
  const reseed = button("Other inputs", "Start again with other sizes and values", () => {
    change("reseed", {});
  });
  const save = button("Save as text", "Download the registers and the counters", () => {
    host.attempt(async () => {
      const text = await host.ask<string>("text", { branch: host.state.branch });
      host.download("debugger.txt", "text/plain", text);
    });
  });
  const headline = element("div", "tg-debug-headline");
  headline.role = "status";
  const obstacle = element("p", "tg-empty tg-debug-obstacle");
  const parts = [
    element("div", "tg-toolbar", ...commands.map(({ made }) => made), nans.label, named),
    headline,
    element("div", "tg-debug-body", code.el, side.el),
    element("div", "tg-toolbar tg-debug-footer", inputs, clear, reseed, save),
  ];
  for (const each of [obstacle, ...parts]) each.hidden = true;
  el.append(obstacle, ...parts);

  const newest = newestOnly();
  async function look(): Promise<void> {
    const { branch } = host.state;
    const [answer, lines] = await newest(
      Promise.all([
        host.ask<Stop | Obstacle>("look", { branch, frame }),
        host.ask<Line[]>("listing", { branch }),
      ]),
    );
    const seen = JSON.stringify([branch, answer]);
    if (seen === shown || isRunning) return;
    shown = seen;
    stop = "obstacle" in answer ? null : answer;
    obstacle.textContent = "obstacle" in answer ? `Cannot debug here. ${answer.obstacle}` : "";
    obstacle.hidden = stop !== null;
    for (const part of parts) part.hidden = stop === null;
    if (!stop) return;

    const before = place;
    place = JSON.stringify([branch, stop.seed, stop.executed, stop.status, stop.frame]);
    frame = stop.frame;
    drawControls(stop);
    code.show(lines);
    code.mark(stop);
    const [hasMoved, isAtStart] = [place !== before, stop.status === "start"];
    await Promise.all([side.show(stop, hasMoved), hasMoved && code.revealCurrent()]);
    if (!before && isAtStart) await revealSelection();
  }

  function drawControls({ status, headline: text, stopsAtNan, breakpoints, seed }: Stop): void {
    headline.textContent = `${SIGNS[status] ?? "▶"} ${text}`;
    headline.dataset.status = status;
    nans.input.checked = stopsAtNan;
    clear.hidden = breakpoints.length === 0;
    clear.textContent = `Clear ${count(breakpoints.length, "breakpoint")}`;
    const seeded = `Inputs from seed ${String(seed)}. ${OWN_INPUTS}`;
    inputs.title = inputs.textContent = seed === null ? "Your inputs." : seeded;
    reseed.hidden = seed === null;
    drawCommands();
  }

  /** A disabled button would lose the focus, so these only say that they are. */
  function drawCommands(): void {
    for (const { name, made } of commands) {
      made.ariaDisabled = String(!isAllowed(name));
      if (name === "run") made.textContent = isRunning ? "Stop" : "Run";
    }
  }

  function isAllowed(name: string): boolean {
    if (isRunning) return name === "run";
    return stop !== null && (name === "restart" || !["error", "finished"].includes(stop.status));
  }

  function press(name: string): void {
    if (!isAllowed(name)) return;
    if (isRunning) isStopping = true;
    else host.attempt(() => perform(name));
  }

  async function perform(name: string): Promise<void> {
    const { branch } = host.state;
    const ask = (next: string) => host.ask<number | null>("command", { branch, name: next });
    const goesOn = () => !isStopping && branch === host.state.branch;
    [isStopping, frame] = [false, 0];
    try {
      for (let done = await ask(name); done !== null && goesOn(); done = await ask("resume")) {
        [isRunning, shown] = [true, ""];
        headline.textContent = `Running: ${count(done, "instruction")} so far…`;
        headline.dataset.status = "paused";
        drawCommands();
      }
    } finally {
      isRunning = false;
      await look();
    }
  }

  function change(request: string, params: object): void {
    host.attempt(async () => {
      await host.ask(request, { branch: host.state.branch, ...params });
      await look();
    });
  }

  el.addEventListener("keydown", (event) => {
    const isTyping = (event.target as Element).matches("input:not([type=checkbox])");
    const command = COMMANDS.find(({ key }) => key === event.key);
    if (!command || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    press(command.name);
  });

  // What Python does to the debugger tells nobody, so look again whenever the user comes here.
  const lookAgain = () => void (isRunning || look().catch(() => null));
  const watcher = new IntersectionObserver(([entry]) => {
    if (entry?.isIntersecting) lookAgain();
  });
  watcher.observe(el);
  el.onpointerenter = lookAgain;
  const revealSelection = async () => {
    if (!host.isSelectedHere) await code.revealOrigins(host.state.selection.origins);
  };
  host.follow(["branch", "branches"], look);
  host.follow(["selection"], revealSelection);

  return () => {
    isStopping = true;
    watcher.disconnect();
  };
}
