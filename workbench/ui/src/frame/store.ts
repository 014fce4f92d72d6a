// The linked state, and who follows it.

import type { BranchSummary, State, Topic } from "../host";

export const NOTHING = { origins: [], nodes: [] };

export class Store {
  state: State = { branch: 0, step: 0, function: null, compare: null, selection: NOTHING };
  branches: BranchSummary[] = [];
  private readonly listeners = new Set<(changed: Topic[]) => void>();

  /** `publish` hears of the changes that are made here, rather than received. */
  constructor(private readonly publish?: (change: Partial<State>) => void) {}

  get steps(): string[] {
    return this.branches[this.state.branch]?.steps ?? [];
  }

  update(change: Partial<State>): void {
    const branch = change.branch ?? this.state.branch;
    const steps = this.branches[branch]?.steps ?? [];
    const wanted = change.step ?? sameStep(this.steps, this.state.step, steps);
    const step = Math.max(0, Math.min(wanted, steps.length - 1));
    const whole = "branch" in change || "step" in change ? { ...change, branch, step } : change;
    if (this.differences(whole).length === 0) return;
    this.publish?.(whole);
    this.set(whole);
  }

  set(change: Partial<State>): void {
    const changed = this.differences(change);
    this.state = { ...this.state, ...Object.fromEntries(changed.map((key) => [key, change[key]])) };
    if (changed.length) this.tell(changed);
  }

  setBranches(branches: BranchSummary[]): void {
    this.branches = branches;
    this.tell(["branches"]);
  }

  listen(listener: (changed: Topic[]) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private differences(change: Partial<State>): (keyof State)[] {
    const keys = Object.keys(change) as (keyof State)[];
    return keys.filter((key) => JSON.stringify(change[key]) !== JSON.stringify(this.state[key]));
  }

  private tell(changed: Topic[]): void {
    for (const listener of [...this.listeners]) listener(changed);
  }
}

/** The step of `theirs` that runs the same pass, or else the nearest earlier one in both. */
function sameStep(ours: string[], step: number, theirs: string[]): number {
  for (let index = Math.min(step, ours.length - 1); index >= 0; index--) {
    const runs = theirs.flatMap((name, each) => (name === ours[index] ? each : []));
    const [nearest] = runs.sort((a, b) => Math.abs(a - index) - Math.abs(b - index));
    if (nearest !== undefined) return nearest;
  }
  return 0;
}
