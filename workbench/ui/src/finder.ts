// A search box that goes from match to match: Enter for the next, Shift+Enter for the one before.

import { element, messageOf, newestOnly, reveal, searchBox } from "./dom";

/** Brings a match into the page, and returns its element. */
export type Match = () => Promise<HTMLElement | undefined>;

const PAUSE = 150; // milliseconds without a key before the search starts

/** `search` gets its text in lower case. Call `refresh` when there is something new to search. */
export function finder(label: string, search: (text: string) => Match[] | Promise<Match[]>) {
  const tally = element("span", "tg-muted");
  tally.ariaLive = "polite";
  const newest = newestOnly();
  let matches: Match[] | null = null;
  let current = -1;
  let found: HTMLElement | undefined;
  let timer: number | undefined;

  const refresh = () => {
    clearTimeout(timer);
    matches = null;
    current = -1;
    found?.classList.remove("tg-found");
    tally.textContent = "";
  };
  const move = async (distance: number) => {
    clearTimeout(timer);
    const text = input.value.trim().toLowerCase();
    matches ??= await newest(Promise.resolve(text ? search(text) : []));
    current = (Math.max(current + distance, -1) + matches.length) % matches.length;
    const place = `${(current + 1).toLocaleString()}/${matches.length.toLocaleString()}`;
    tally.textContent = matches.length ? place : text && "no match";
    const el = await matches[current]?.();
    found?.classList.remove("tg-found");
    found = el;
    found?.classList.add("tg-found");
    if (found) reveal(found);
  };
  const go = (distance: number) => {
    move(distance).catch((error: unknown) => (tally.textContent = messageOf(error)));
  };
  const input = searchBox(label, () => {
    refresh();
    timer = window.setTimeout(() => go(1), PAUSE);
  });
  input.placeholder = "Search";
  input.onkeydown = (event) => {
    if (event.key === "Enter") go(event.shiftKey ? -1 : 1);
  };
  return { els: [input, tally], refresh };
}
