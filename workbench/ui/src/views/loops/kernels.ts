// The choosers of a kernel and an architecture. The kernel follows the linked state.

import { chooser, fill } from "../../dom";
import type { Host, Selection } from "../../host";

export interface Kernel {
  name: string;
  origins: number[];
  /** The node keys of the bindings that call it. */
  calls: string[];
  weight: number;
}

interface Choices {
  kernels: Kernel[];
  architectures: [string, string][];
  whyNone: string;
}

export interface Choice {
  branch: number;
  kernel: string;
  architecture: string;
}

/** `show` is given each new choice, or else the reason why there is nothing to choose. */
export function kernelChoosers(host: Host, show: (choice: Choice | string) => unknown): HTMLElement[] {
  let kernel = "";
  let shown = "";
  const seen = { function: "", selection: "" };
  const kernels = chooser("Kernel", (name) => {
    kernel = name;
    host.update({ function: name });
    host.attempt(refresh);
  });
  const architectures = chooser("Architecture", () => host.attempt(refresh));
  architectures.hidden = host.isOffline;

  async function refresh() {
    const { branch } = host.state;
    const choices = await host.ask<Choices>("kernels", { branch });
    if (branch !== host.state.branch) return;
    const now = { function: host.state.function ?? "", selection: JSON.stringify(host.state.selection) };
    const named = (name: string) => choices.kernels.find((each) => each.name === name);
    const followed = [
      now.selection === seen.selection ? undefined : selectedKernel(choices.kernels, host.state.selection),
      now.function === seen.function ? undefined : named(now.function),
      named(kernel),
      heaviest(choices.kernels),
    ].find(Boolean);
    if (followed) Object.assign(seen, now);
    kernel = followed?.name ?? kernel;
    choose(kernels, choices.kernels.map(({ name }) => [name, name]), kernel);
    choose(architectures, choices.architectures, architectures.value);
    const choice = followed ? { branch, kernel, architecture: architectures.value } : choices.whyNone;
    if (JSON.stringify(choice) === shown) return;
    shown = JSON.stringify(choice);
    await show(choice);
  }

  host.follow(["branch", "branches", "function", "selection"], refresh);
  return [kernels, architectures];
}

/**
 * The kernel that a selected node is in or calls, or else the one with most of its origins. Of
 * several such, it is the one on show or else the heaviest.
 */
export function selectedKernel(
  kernels: Kernel[],
  { nodes, origins }: Selection,
  shown = "",
): Kernel | undefined {
  const owners = new Set(nodes.map((key) => key.split(/[#/]/)[0]));
  const exact = kernels.find(
    ({ name, calls }) => owners.has(name) || calls.some((key) => nodes.includes(key)),
  );
  if (exact) return exact;
  const wanted = new Set(origins);
  const shares = kernels.map((each) => each.origins.filter((origin) => wanted.has(origin)).length);
  const most = Math.max(1, ...shares);
  const best = kernels.filter((_, index) => shares[index] === most);
  return best.find(({ name }) => name === shown) ?? heaviest(best);
}

function heaviest(kernels: Kernel[]): Kernel | undefined {
  return [...kernels].sort((a, b) => b.weight - a.weight)[0];
}

function choose(select: HTMLSelectElement, options: [string, string][], value: string): void {
  fill(select, options, value);
  select.value = value;
  select.disabled = options.length === 0;
}
