// What workbench/python/views/debugger answers.

export type Site = [fn: string, position: number];

/** A function's heading has no position. */
export type Line = [fn: string, position: number | null, text: string, origins: number[]];

export interface Register {
  name: string;
  parameter: string;
  type: string;
  value: string;
  origins: number[];
  isOperand: boolean;
  /** Only tensors have these. */
  state?: "written" | "not yet written" | "overwritten";
  hasNan?: boolean;
}

export interface Stop {
  status: "start" | "step" | "breakpoint" | "nan" | "paused" | "error" | "finished";
  headline: string;
  executed: number;
  /** Null if the inputs are the user's own. */
  seed: number | null;
  stopsAtNan: boolean;
  nan: { tensor: string; site: [fn: string, position: number | null] } | null;
  breakpoints: Site[];
  /** The innermost calls, of `depth` in all. */
  stack: Site[];
  depth: number;
  frame: number;
  registers: Register[];
  allocators: [memory: string, ...counters: number[]][];
}

export interface Obstacle {
  obstacle: string;
}

export interface Grid {
  shape: number[];
  corner: number[];
  rows: string[][];
}

export interface Tensor {
  name: string;
  type: string;
  place: string;
  note?: string;
  statistics?: [label: string, figure: string][];
  grid?: Grid;
}
