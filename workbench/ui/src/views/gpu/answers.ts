// What workbench/python/views/gpu sends.

export interface Resources {
  arch: string;
  launches: { grid: string; block: string; limits: [what: string, used: number, limit: number][] }[];
  buffers: string[][];
}

interface Line {
  text: string;
  origins: number[];
  node: string;
}

export interface Accesses {
  method: string;
  faults: Line[];
  accesses: (Line & { scope: string; width: number; cost: string; efficiency: number })[];
}

export type Touch = [thread: number, turn: number];

export interface Touches {
  buffer: string;
  rows: number[];
  columns: number[];
  cells: Touch[][][];
  rowLength: number;
  threads: number;
  turns: number;
  isWhole: boolean;
  warpSize: number;
}
