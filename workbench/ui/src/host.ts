// All that a view knows of the workbench around it.

export interface Selection {
  origins: number[];
  /** FUNCTION/VALUE for a binding, KERNEL#N for a statement. */
  nodes: string[];
}

/** What linked views share. Its twin is workbench/python/session/state.py. */
export interface State {
  branch: number;
  step: number;
  function: string | null;
  compare: number | null;
  selection: Selection;
}

export interface BranchSummary {
  label: string;
  parent: number | null;
  options: string[];
  /** The names of the passes that have finished. */
  steps: string[];
  isRunning: boolean;
  /** Grows whenever a measurement of any branch starts or ends. */
  measurements: number;
  failure: { name: string; message: string } | null;
}

export type Topic = keyof State | "branches";

export interface Host {
  readonly state: State;
  readonly branches: BranchSummary[];
  /** True in an exported file, which can answer only what its views listed. */
  readonly isOffline: boolean;
  /** Whether the selection was made in this view, which then has no need to scroll to it. */
  readonly isSelectedHere: boolean;
  update(change: Partial<State>): void;
  /** Draw now, and on each change while the view is visible. A failure shows in the view. */
  follow(keys: Topic[], draw: () => unknown): void;
  /** Ask this view's Python module, or another view's. Answers are kept, so do not alter them. */
  ask<T>(request: string, params: object, view?: string): Promise<T>;
  /** Ask one of the view's `urgent` requests, even while a cell runs if the kernel allows it. */
  askAtOnce<T>(request: string, params: object): Promise<T>;
  /** Have an answer ready that is likely to be asked for next. */
  prefetch(request: string, params: object, view?: string): void;
  /** Do something for the user. A failure shows in the view. */
  attempt(work: () => unknown): void;
  /** A file of workbench/python/static. */
  asset(name: string): Promise<string>;
  /** Bring a view forward. Its element gets `intent` in a "tensorglass:intent" event. */
  show(view: string, intent?: string): void;
  download(name: string, type: string, content: string): void;
}

/** A view's default export. It may return a function that cleans up. */
export type Mount = (el: HTMLElement, host: Host) => unknown;
