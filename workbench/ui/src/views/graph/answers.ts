// What workbench/python/views/graph answers.

export type Change = "added" | "removed" | "changed";
type Changes = Partial<Record<Change, number>>;

/** A node or a group. */
export interface Item {
  id: string;
  parent: string;
  kind: "input" | "operator" | "output" | "module" | "repeat" | "part" | "fused";
  heading: string;
  facts: string[];
  change: Change | "";
  /** Those that a closed group hides. */
  changes: Changes;
  origins?: number[];
  node?: string;
}

export interface Carried {
  name: string;
  type: string;
  reason: string;
  action?: "forbid" | "allow";
}

export interface Edge {
  /** Indices into `boxes`. */
  tail: number;
  head: number;
  values: Carried[];
  count: number;
  isFused: boolean;
  isRemoved: boolean;
  isCut: boolean;
}

/** All that it takes to make a picture. */
export interface Figure {
  dot: string;
  boxes: Item[];
  outlines: Item[];
  edges: Edge[];
}

export interface Drawing extends Figure {
  function: string;
  functions: string[];
  metrics: Record<string, string>;
  /** What the pass did to the whole graph, in words. */
  summary: [Change, string][];
  notice: string;
}

export type Entry = [id: string, parent: string, text: string, node: string, origins: number[]];

export interface Measurement {
  /** By the item's id. That of the whole graph is "". */
  amounts: Record<string, number>;
  unit: string;
  symbols: string[];
}

export const SIGNS: Record<Change, string> = { added: "+", removed: "−", changed: "~" };

export function isGroup({ kind }: Item): boolean {
  return kind !== "input" && kind !== "operator" && kind !== "output";
}

export function listChanges(changes: Changes): [Change, number][] {
  return (Object.keys(SIGNS) as Change[]).flatMap((each) => {
    const count = changes[each];
    return count ? [[each, count] as [Change, number]] : [];
  });
}
