// What views/playground.py is asked, and what it answers.

export type Switch = "accumulate" | "vectorize" | "unroll" | "parallel";

export interface Settings {
  sizes: Record<string, number>;
  tiles: Record<string, number>;
  /** The loops' keys, outermost first. */
  order: string[];
  switches: Switch[];
}

/** The parameters that every request about a schedule starts with. */
export interface Question {
  branch: number;
  kernel: string;
  settings: Settings;
}

export interface Picture {
  name: string;
  shape: number[];
  rows: number;
  columns: number;
  /** A data URL, with one pixel for each cell. */
  image: string;
  stride: string;
}

export interface Scheduled {
  nest: { html: string; origins: number[]; isStore: boolean }[];
  python: string;
  pythonLines: string[];
  text: string;
  buffers: Picture[];
  length: number;
  problem: string;
}

export interface Arrangement {
  sizes: Record<string, number>;
  loops: { name: string; extent: number | null; kind: string }[];
  order: [key: string, name: string][];
  refusals: Partial<Record<Switch | "tiles" | "order", string>>;
  /** Null if the order is refused. */
  result: Scheduled | null;
}

export interface Moment {
  time: number;
  next: number;
  trail: number;
  store: number | null;
  counters: string[];
  marks: { now: number[]; trail: number[] }[];
}

export interface Measurement {
  median: number;
  spread: number;
  runs: number;
  threads: number;
  reference: string;
  /** Then there was nothing else to compare it with. */
  isReference: boolean;
  fault: string | null;
}

export type Contender = "yours" | "naive" | "default";
export type Outcome = Measurement | { error: string };

export interface Timings {
  flops: number;
  results: Record<Contender, Outcome | null>;
}
