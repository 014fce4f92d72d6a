// Finding nodes that may be out of sight: by what is typed, or by what is selected elsewhere.

import type { Selection } from "../../host";
import type { Entry } from "./answers";

/** Those whose text has all the words. An operator of exactly that name comes first. */
export function search(entries: Entry[], query: string): Entry[] {
  const words = query.toLowerCase().split(/\s+/);
  const found = entries.filter(([, , text]) => words.every((w) => text.toLowerCase().includes(w)));
  const isExact = ([, , text]: Entry) => text.split(" ", 2).includes(query);
  return [...found.filter(isExact), ...found.filter((entry) => !isExact(entry))];
}

/** The nodes that are selected or, failing that, those that share an origin. Removed ones last. */
export function selected(entries: Entry[], selection: Selection): Entry[] {
  const wanted = new Set(selection.origins);
  const exact = entries.filter(([, , , node]) => selection.nodes.includes(node));
  const found = exact.length ? exact : entries.filter((e) => e[4].some((each) => wanted.has(each)));
  const isRemoved = ([id]: Entry) => Number(id.startsWith("removed "));
  return found.sort((a, b) => isRemoved(a) - isRemoved(b));
}

/** A function from an entry to the ids of the groups around it, the outermost first. */
export function ancestry(entries: Entry[]): (entry: Entry) => string[] {
  const parents = new Map(entries.map(([id, parent]) => [id, parent]));
  return ([, parent]) => {
    const ids = [];
    for (let id = parent; id; id = parents.get(id) ?? "") ids.unshift(id);
    return ids;
  };
}
