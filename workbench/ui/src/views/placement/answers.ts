// What workbench/python/views/placement answers.

import type { Figure, Item } from "../graph/answers";

/** The device, with "?" for what is open, and the scope, which is "" if open. */
export type Place = [device: string, scope: string];
export type Places = Record<string, Place>;

export interface Box extends Item {
  /** The names of the values that it stands for. */
  values: string[];
  isCopy: boolean;
}

export type Line = [text: string, defines: string[], origins: number[], node: string];

export interface Copy {
  node: string;
  value: string;
  route: string;
  size: string;
  reason: string;
  origins: number[];
}

export interface Link {
  reason: string;
  source: string;
  origins: number[];
  nodes: string[];
}

export interface Chain {
  title: string;
  links: Link[];
  /** How many links are left out, in the middle. */
  omitted: number;
  nodes: string[];
}

export interface Reasons {
  heading: string;
  chains: Chain[];
}

export interface Sheet extends Figure {
  function: string;
  functions: string[];
  boxes: Box[];
  lines: Line[];
  places: Places;
  copies: Copy[];
  total: string;
  isLowered: boolean;
  conflict: Reasons | null;
  steps: number;
}

export interface Stage {
  places: Places;
  step: (Link & { phase: string; outcome: string }) | null;
}
