// A place as a colour and as badges, on the graph and in the text.

import { element } from "../../dom";
import { badge, widthOf } from "../graph/picture";
import type { Picture } from "../graph/picture";
import type { Box, Place, Places } from "./answers";

const HUES = ["#1e88e5", "#2e9d4f", "#a45ee5", "#d9468f", "#12a3b4", "#a68a00"];
const MOST_BADGES = 2;
const others: string[] = [];

/** A device keeps its colour in every branch. One that is still open has none. */
export function hueOf(device: string): string {
  if (device.includes("?")) return "var(--tg-muted)";
  const cpu = ["cpu:0", "cpu:1", "cpu:2"].indexOf(device);
  if (cpu < 0 && !others.includes(device)) others.push(device);
  return HUES[cpu < 0 ? 3 + (others.indexOf(device) % 3) : cpu] ?? "";
}

/** The distinct places of some values, the commonest first. */
export function placesOf(values: string[], places: Places): Place[] {
  const tally = new Map<string, [Place, number]>();
  for (const name of values) {
    const place = Object.hasOwn(places, name) ? places[name] : undefined;
    if (place) tally.set(String(place), [place, 1 + (tally.get(String(place))?.[1] ?? 0)]);
  }
  return [...tally.values()].sort((a, b) => b[1] - a[1]).map(([place]) => place);
}

function partsOf([device, scope]: Place): [text: string, className: string][] {
  return [
    [device === "?" ? "open" : device, device.includes("?") ? "tg-open" : "tg-device"],
    [`/${scope || "open"}`, scope ? "tg-scope" : "tg-open"],
  ];
}

export function badges(place: Place): HTMLElement {
  const parts = partsOf(place).map(([text, kind]) => element("span", kind, text));
  const el = element("span", "tg-place", ...parts);
  el.style.setProperty("--tg-device", hueOf(place[0]));
  return el;
}

export function paint(picture: Picture, places: Places): void {
  for (const each of picture.svg.querySelectorAll(".tg-where")) each.remove();
  for (const shape of picture.boxes) {
    const { values, isCopy } = shape.item as Box;
    const found = placesOf(values, places);
    const [first] = found;
    const caption = [...shape.el.querySelectorAll(":scope > text")].at(-1);
    if (!first || !caption) continue;
    shape.el.style.setProperty("--tg-device", hueOf(first[0]));
    shape.el.classList.toggle("tg-copy", isCopy);
    shape.el.classList.toggle("tg-unplaced", first[0].includes("?"));
    shape.el.ariaLabel = `${shape.item.heading}, on ${found.map((p) => p.join(" ")).join(", ")}`;
    caption.setAttribute("visibility", "hidden");
    const parts = found.slice(0, MOST_BADGES).flatMap((place) => {
      return partsOf(place).map(([text, kind]) => ({ text, kind, hue: hueOf(place[0]) }));
    });
    if (found.length > MOST_BADGES) parts.push({ text: "…", kind: "tg-open", hue: hueOf("?") });
    const width = parts.reduce((sum, { text }) => sum + widthOf(text) + 1, 0);
    let right = Number(caption.getAttribute("x")) - width / 2;
    for (const { text, kind, hue } of parts) {
      right += widthOf(text) + 1;
      const pill = badge(text, `tg-where ${kind}`, right, Number(caption.getAttribute("y")) - 3);
      pill.style.setProperty("--tg-device", hue);
      shape.el.append(pill);
    }
  }
}

/** Outline the boxes and the edges of each chain, and letter the boxes. */
export function trace(picture: Picture, name: string, chains: string[][]): void {
  for (const each of picture.svg.querySelectorAll(".tg-letter")) each.remove();
  const sets = chains.map((nodes) => new Set(nodes));
  const memberships = picture.boxes.map((shape) => {
    const keys = (shape.item as Box).values.map((value) => `${name}/${value}`);
    const letters = sets.flatMap((set, at) => (keys.some((key) => set.has(key)) ? letterOf(at) : []));
    shape.el.classList.toggle("tg-chained", letters.length > 0);
    if (letters.length && sets.length > 1) {
      const { right, y } = picture.local(shape.bounds);
      shape.el.append(badge(letters.join(" "), "tg-letter", right + 6, y));
    }
    return letters;
  });
  const edges = picture.drawing.edges.filter(({ tail, head }) => {
    return memberships[tail]?.some((letter) => memberships[head]?.includes(letter));
  });
  picture.emphasise(edges);
}

export function letterOf(chain: number): string {
  return String.fromCharCode(65 + chain);
}
