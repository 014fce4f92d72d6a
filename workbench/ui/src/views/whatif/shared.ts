// What the parts of this view have in common. The decisions view makes branches through it too.

import "./shared.css";

import { element, messageOf } from "../../dom";
import type { Host } from "../../host";

export interface Summary {
  edits: string[];
  options: string[];
  measures: Record<string, string>;
  seconds: number;
  rerunSeconds: number;
  reusedSteps: number;
  rerunSteps: number;
}

/** One of the view's tabs. */
export interface Section {
  el: HTMLElement;
  draw(): Promise<void>;
}

/** Make a branch and go there. Resolves to whether that worked. */
export type Act = (request: string, params: object) => Promise<boolean>;

export function summaryOf(host: Host, branch: number): Promise<Summary> {
  return host.ask<Summary>("summary", { branch }, "whatif");
}

/** Edits go one at a time, as each names its steps by their places in the branch on show. */
export function acting(host: Host, el: HTMLElement, problem: HTMLElement): Act {
  return async (request, params) => {
    if (el.classList.contains("tg-compiling")) return false;
    el.classList.add("tg-compiling");
    problem.textContent = "";
    try {
      const all = { branch: host.state.branch, quietly: true, ...params };
      host.update(await host.ask<{ branch: number }>(request, all, "whatif"));
      return true;
    } catch (error) {
      problem.textContent = messageOf(error);
      return false;
    } finally {
      el.classList.remove("tg-compiling");
    }
  };
}

export function number(value: number): string {
  return value.toLocaleString("en-US");
}

export function signed(value: number, format = number): string {
  return value === 0 ? "same" : `${value > 0 ? "+" : "-"}${format(Math.abs(value))}`;
}

export function duration(seconds: number): string {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

export function differencesOf(host: Host, left: number, right: number) {
  return host.ask<Record<string, string>>("differences", { left, right }, "whatif");
}

/** The edit that made a branch, and what came of it: "p not fused: kernels +1, ...". */
export async function outcomeOf(host: Host, parent: number, branch: number): Promise<HTMLElement> {
  const { label, failure } = host.branches[branch] ?? {};
  const changes = Object.entries(await differencesOf(host, parent, branch));
  const said = changes.flatMap(([name, by]) =>
    by === "same" ? [] : `${name.toLowerCase()} ${by}`,
  );
  const otherwise = changes.length ? "the same kernel counts and memory" : "compiles";
  const text = failure ? `${failure.name} failed` : said.join(", ") || otherwise;
  return element("span", "", element("b", "", label ?? ""), `: ${text}`);
}

/** The first place, and how many others there are. A long name keeps its end. */
export function place(names: string[], total: number): HTMLElement {
  const first = element("span", "tg-place-name", element("bdi", "", names[0] ?? "no origin"));
  const made = element("span", "tg-place", first);
  if (total > 1) made.append(element("span", "", `+${number(total - 1)}`));
  made.title = [...names.slice(0, 12), ...(total > Math.min(names.length, 12) ? ["…"] : [])].join(
    "\n",
  );
  return made;
}

export function branchOptions(host: Host): HTMLOptionElement[] {
  return host.branches.map(({ label }, i) => new Option(`${String(i)}: ${label}`, String(i)));
}

/** Some passes run twice, so a step goes by its index too. */
export function stepOption(name: string, step: number): HTMLOptionElement {
  return new Option(`${String(step)}: ${name}`, String(step));
}

/** Replace the options, and keep the choice if it is still there. */
export function setOptions(
  select: HTMLSelectElement,
  options: HTMLElement[],
  value?: string,
): void {
  const wanted = value ?? select.value;
  select.replaceChildren(...options);
  if ([...select.options].some((each) => each.value === wanted)) select.value = wanted;
}
