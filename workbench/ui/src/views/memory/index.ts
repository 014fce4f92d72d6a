// The plan of memory, with a cap and an algorithm to try. See workbench/python/views/memory.

import type { Blocks } from "../../charts/marks";
import { Sheet } from "../../charts/sheet";
import { button, checkbox, chooser, element, fill } from "../../dom";
import type { Host } from "../../host";
import { oneAtATime } from "../../pacing";
import "./memory.css";

interface Plan extends Blocks {
  problem: string;
  function: string;
  functions: string[];
  pools: { name: string; size: number; cap: number | null }[];
  algorithm: string;
}

const NOTCHES = 200;
const HEADROOM = 1.25; // The slider ends this far above the pool's size, with "no cap".

export default function mount(el: HTMLElement, host: Host): () => void {
  const sheet = new Sheet(host, true);
  let built: Plan | undefined; // the branch's own plan
  let caps = new Map<string, number | null>(); // those that the user has changed
  let tried: string | null = null; // an algorithm
  let chosen: string | null = null; // a function

  const isChanged = () => caps.size > 0 || tried !== null;
  const wishes = () => ({
    branch: host.state.branch,
    caps: Object.fromEntries(caps),
    algorithm: tried ?? built?.algorithm,
    spills: spills.input.checked && caps.size > 0,
  });
  const pool = () => built?.pools.find(({ name }) => name === pools.value);
  const bytesPerNotch = () => (HEADROOM * Math.max(pool()?.size ?? 0, pool()?.cap ?? 0)) / NOTCHES;

  const functions = chooser("Function", (name) => {
    chosen = name;
    redraw();
  });
  const pools = chooser("Pool to cap", () => showCap());
  const slider = element("input", "tg-memory-slider");
  Object.assign(slider, { type: "range", min: 0, max: NOTCHES, ariaLabel: "Cap" });
  slider.oninput = () => {
    const notch = slider.valueAsNumber;
    setCap(notch === NOTCHES ? null : Math.round(notch * bytesPerNotch()));
    showCap(slider);
  };
  const typed = element("input", "tg-memory-cap");
  Object.assign(typed, { type: "number", min: 0, placeholder: "none", ariaLabel: "Cap in bytes" });
  typed.onchange = () => {
    if (!typed.reportValidity()) return;
    setCap(typed.value === "" ? null : typed.valueAsNumber);
    showCap();
  };
  const spills = checkbox("Spill to a slower pool", () => redraw());
  spills.input.checked = true;
  const algorithms = chooser("Algorithm", (name) => {
    tried = name === built?.algorithm ? null : name;
    redraw();
  });
  const keep = button("Keep", "Compile with this plan, as a branch", () => {
    host.attempt(() => host.ask("keep", wishes()));
  });
  keep.classList.add("tg-primary");
  const reset = button("Reset", "Go back to this branch's own plan", () => startOver());
  const save = button("SVG", "Save the plots", () => host.attempt(() => sheet.save()));
  const capping = element("span", "tg-option", pools, "Cap", slider, typed, spills.label);
  const spacer = element("span", "tg-spacer");
  const controls = [functions, capping, algorithms, keep, reset, spacer];
  const toolbar = element("div", "tg-toolbar", ...controls, ...sheet.zoomButtons, save);
  const notice = element("div", "tg-error");
  notice.role = "status";
  toolbar.hidden = true;
  el.append(toolbar, sheet.summary, sheet.el, notice, sheet.details);

  function setCap(cap: number | null): void {
    if (cap === pool()?.cap) caps.delete(pools.value);
    else caps.set(pools.value, cap);
    redraw();
  }

  /** Leaves alone the control that the user is moving. */
  function showCap(moving?: HTMLElement): void {
    const cap = (caps.has(pools.value) ? caps.get(pools.value) : pool()?.cap) ?? null;
    if (moving !== slider) slider.value = String(cap === null ? NOTCHES : cap / bytesPerNotch());
    slider.ariaValueText = cap === null ? "no cap" : `${String(cap)} bytes`;
    typed.value = cap === null ? "" : String(cap);
  }

  async function draw(): Promise<void> {
    const own = await host.ask<Plan>("plan", { branch: host.state.branch, function: chosen });
    const canPlan = !host.isOffline && own.algorithm !== "";
    if (own !== built) {
      built = own;
      const names = (all: string[]) => all.map((name): [string, string] => [name, name]);
      fill(functions, names(own.functions), own.function);
      fill(pools, names(own.pools.map(({ name }) => name)), own.pools[0]?.name ?? "");
      if (canPlan) fill(algorithms, names(await host.ask<string[]>("choices", {})), "");
    }
    algorithms.value = tried ?? own.algorithm;
    showCap(document.activeElement === slider ? slider : undefined);
    functions.hidden = own.functions.length < 2;
    pools.hidden = own.pools.length < 2;
    capping.hidden = !canPlan || own.pools.length === 0;
    algorithms.hidden = keep.hidden = reset.hidden = !canPlan;
    keep.disabled = reset.disabled = !isChanged();
    toolbar.hidden = false;
    const place = { ...wishes(), function: chosen };
    const plan = isChanged() ? await host.ask<Plan>("preview", place) : own;
    notice.textContent = plan.blocks.length ? plan.problem : "";
    sheet.show(plan, plan.problem || "No tensor of this function lies in a pool.");
  }

  // A slider moves faster than plans arrive, so the positions in between are skipped.
  const redraw = oneAtATime(draw, (run) => host.attempt(run));

  function startOver(): void {
    [caps, tried, built] = [new Map<string, number | null>(), null, undefined];
    redraw();
  }

  host.follow(["branch"], startOver);
  host.follow(["branches"], redraw);
  return () => sheet.dispose();
}
