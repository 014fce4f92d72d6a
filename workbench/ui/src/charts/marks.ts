// What workbench/python/views/charts sends. marks.py describes a chart.

type Tone = "main" | "light" | "plain" | "good" | "bad";

export interface Subject {
  heading: string;
  facts: string[];
  layers: string[];
  origins: number[];
  nodes: string[];
  step: number | null;
  view: string;
  key: string;
}

export interface Axis {
  label: string;
  low: number;
  high: number;
  is_log: boolean;
  ticks: number[] | null;
}

interface Mark {
  tone: Tone;
  label: string;
  /** An index into the page's subjects. */
  subject: number | null;
}

export type Box = Mark & { left: number; right: number; bottom: number; top: number };
export type Dot = Mark & { x: number; y: number; radius: number };

export interface Line {
  points: [number, number][];
  tone: Tone;
  label: string;
  dashes: number;
}

export interface Chart {
  title: string;
  x: Axis;
  y: Axis;
  boxes: Box[];
  lines: Line[];
  dots: Dot[];
  names: string[];
  notes: string[];
  caption: string;
  can_zoom: boolean;
}

export type Cell = string | [text: string, value: number];

export interface Table {
  headings: string[];
  rows: [cells: Cell[], subject: number][];
  more: number;
}

export interface Blocks {
  blocks: { chart?: Chart; table?: Table }[];
  subjects: Subject[];
  summary: [name: string, text: string][];
}

/** Ties an element to one of the page's subjects. */
export type Tie = (el: HTMLElement | SVGElement, subject: number | null) => void;
