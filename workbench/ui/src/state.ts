// What the browser shares with the widget in workbench/python/widgets/explorer.py.

import type { AnyModel } from "@anywidget/types";

/** A row of the list of passes. */
export interface Entry {
  name: string;
  changed: boolean;
  time: string;
  size: string;
  rewrites: number;
  remarks: number;
}

/** The current step. `code` and `notes` are HTML, in which Python has escaped all users' text. */
export interface Page {
  id: string;
  title: string;
  summary: string;
  sides: string[];
  choices: [name: string, label: string][];
  code: string;
  notes: string;
}

/** The answer to a click on a fold. */
export interface Unfolded {
  page: string;
  key: string;
  html: string;
}

export interface State {
  step: number;
  function: string | null;
  hide_unchanged: boolean;
  _entries: Entry[];
  _page: Page | null;
}

export type Model = AnyModel<State>;

export function update<Key extends keyof State>(model: Model, key: Key, value: State[Key]): void {
  model.set(key, value);
  model.save_changes();
}

/** Draw now, and again whenever one of `keys` changes. */
export function follow(model: Model, keys: (keyof State)[], draw: () => void): void {
  for (const key of keys) model.on(`change:${key}`, draw);
  draw();
}

/** The steps that the list shows. The current one is never hidden. */
export function visibleSteps(model: Model): number[] {
  const showsAll = !model.get("hide_unchanged");
  return model
    .get("_entries")
    .flatMap((entry, step) => (showsAll || entry.changed || step === model.get("step") ? step : []));
}

/** Move through the visible steps, stopping at either end. */
export function move(model: Model, distance: number): void {
  const steps = visibleSteps(model);
  const position = steps.indexOf(model.get("step")) + distance;
  const step = steps[Math.min(Math.max(position, 0), steps.length - 1)];
  if (step !== undefined) update(model, "step", step);
}
