// Graphviz's SVG, made into something to click: links, buttons, marks and metrics.

import { linked } from "../../dom";
import { isGroup, listChanges, SIGNS } from "./answers";
import type { Change, Edge, Figure, Item, Measurement } from "./answers";

export interface Shape {
  item: Item;
  el: SVGGElement;
  isOpen: boolean;
  /** In the SVG's own units, from its top left corner. */
  bounds: DOMRect;
}

export class Picture<Drawn extends Figure = Figure> {
  readonly boxes: Shape[];
  /** Boxes and outlines, in reading order. */
  readonly shapes: Shape[];
  private readonly edges = new Map<Element, Edge[]>();
  private readonly origin: DOMPoint;

  constructor(
    readonly svg: SVGSVGElement,
    readonly drawing: Drawn,
  ) {
    const parts = new Map([...svg.querySelectorAll<SVGGElement>("g[id]")].map((g) => [g.id, g]));
    const shift = /translate\((.*)\)/.exec(svg.querySelector("g")?.getAttribute("transform") ?? "");
    this.origin = new DOMPoint(...numbersIn(shift?.[1]));
    // Ids would clash with another graph's, and Graphviz's titles would show as tooltips.
    for (const each of svg.querySelectorAll("[id]")) each.removeAttribute("id");
    for (const each of svg.querySelectorAll("title")) each.remove();

    const part = (prefix: string, number: number) => parts.get(prefix + String(number));
    const shapesOf = (items: Item[], prefix: "b" | "o") =>
      items.map((item, number) => this.shape(item, part(prefix, number), prefix === "o"));
    this.boxes = shapesOf(drawing.boxes, "b");
    const row = ({ bounds, isOpen }: Shape) =>
      Math.round(bounds.y + (isOpen ? 0 : bounds.height / 2));
    this.shapes = [...this.boxes, ...shapesOf(drawing.outlines, "o")].sort(
      (a, b) => row(a) - row(b) || a.bounds.x - b.bounds.x,
    );
    drawing.edges.forEach((edge, number) => {
      const el = edge.isCut ? part("s", edge.head) : part("e", number);
      if (el) this.addEdge(edge, el);
    });
  }

  find(id: string | undefined): Shape | undefined {
    return this.shapes.find((shape) => shape.item.id === id);
  }

  shapeAt(target: EventTarget | null): Shape | undefined {
    const el = target instanceof Element ? target.closest(".tg-shape") : null;
    return this.shapes.find((shape) => shape.el === el);
  }

  /** A stub may stand for several edges. */
  edgesAt(target: EventTarget | null): Edge[] | undefined {
    const el = target instanceof Element ? target.closest(".edge, .tg-stub") : null;
    return el ? this.edges.get(el) : undefined;
  }

  /** The shape after or before this one: in reading order, or else along an edge. */
  next(shape: Shape, by: 1 | -1, isAlongEdge: boolean): Shape | undefined {
    if (!isAlongEdge) return this.shapes[this.shapes.indexOf(shape) + by];
    const [near, far] = by > 0 ? (["tail", "head"] as const) : (["head", "tail"] as const);
    const edge = this.drawing.edges.find((each) => this.boxes[each[near]] === shape);
    return edge && this.boxes[edge[far]];
  }

  emphasise(chosen: Edge[]): void {
    for (const [el, edges] of this.edges) {
      el.classList.toggle("tg-chosen", edges.some((edge) => chosen.includes(edge)));
    }
  }

  /** Each box gets its amount in figures, and a tint that grows with it. */
  overlay(measurement: Measurement | null): void {
    for (const each of this.svg.querySelectorAll(".tg-amount")) each.remove();
    const amountOf = ({ item }: Shape) => measurement?.amounts[item.id] ?? 0;
    const largest = Math.max(1, ...this.boxes.map(amountOf));
    for (const shape of this.boxes) {
      const amount = amountOf(shape);
      const heat = 42 * Math.sqrt(amount / largest);
      shape.el.style.setProperty("--tg-heat", `${heat.toFixed()}%`);
      if (!measurement || !amount) continue;
      const { x, width, right, bottom } = this.local(shape.bounds);
      const text = inUnits(amount, measurement.unit);
      const clearOfEdge = x + width / 2 + 8 + widthOf(text);
      shape.el.append(badge(text, "tg-amount", Math.max(right + 6, clearOfEdge), bottom + 3));
    }
  }

  private shape(item: Item, el: SVGGElement | undefined, isOpen: boolean): Shape {
    if (!el) throw new Error(`Graphviz left out ${item.heading}.`);
    const box = outlineOf(el);
    el.classList.add("tg-shape");
    el.firstElementChild?.classList.add("tg-body");
    const title = el.querySelector("text");
    title?.classList.add(isOpen ? "tg-heading" : "tg-title");
    if (isOpen && title) el.parentElement?.append(title); // above the edges that cross it
    el.tabIndex = -1;
    el.role = "button";
    el.ariaLabel = [item.heading, item.change].filter(Boolean).join(", ");
    el.dataset.id = item.id;
    if (item.origins) linked(el, item.origins, item.node);
    if (item.change) el.classList.add(`tg-${item.change}`);
    if (isGroup(item)) {
      el.ariaExpanded = String(isOpen);
      el.append(toggle(isOpen, box.x + (isOpen ? 12 : 0), box.y + (isOpen ? 10 : box.height / 2)));
    }
    const own: [Change, string][] = item.change ? [[item.change, ""]] : [];
    const hidden = listChanges(item.changes);
    let right = box.right + 6;
    for (const [change, count] of (hidden.length ? hidden : own).reverse()) {
      const text = SIGNS[change] + String(count);
      el.append(badge(text, `tg-mark tg-${change}`, right, box.y - 1));
      right -= widthOf(text) + 2;
    }
    const bounds = new DOMRect(box.x + this.origin.x, box.y + this.origin.y, box.width, box.height);
    return { item, el, isOpen, bounds };
  }

  private addEdge(edge: Edge, el: SVGGElement): void {
    this.edges.set(el, [...(this.edges.get(el) ?? []), edge]);
    if (edge.isCut) return;
    if (edge.isFused) el.classList.add("tg-fused");
    if (edge.isRemoved) el.classList.add("tg-removed");
    // A line is too thin to hit, so a wide, unseen one lies over it.
    const d = el.querySelector("path")?.getAttribute("d") ?? "";
    const names = edge.values.map(({ name, type }) => `${name}: ${type}`).join("\n");
    el.append(svgElement("path", { class: "tg-target", d }), svgElement("title", {}, names));
  }

  /** From the SVG's corner to the coordinates of its shapes. */
  local({ x, y, width, height }: DOMRect): DOMRect {
    return new DOMRect(x - this.origin.x, y - this.origin.y, width, height);
  }
}

export function inUnits(amount: number, unit: string): string {
  const power = Math.min(unit === "ns" ? 3 : 5, Math.floor(Math.log10(Math.max(1, amount)) / 3));
  const figures = Number((amount / 1000 ** power).toPrecision(3));
  if (unit === "ns") return `${String(figures)} ${"nµm".charAt(power)}s`;
  return `${String(figures)} ${" kMGTP".charAt(power).trim()}${unit}`;
}

function numbersIn(text: string | null | undefined): number[] {
  return (text?.match(/-?[\d.]+/g) ?? []).map(Number);
}

/** From the coordinates, since `getBBox` knows nothing while the view is hidden. */
function outlineOf(el: SVGGElement): DOMRect {
  const outline = el.querySelector("path, polygon");
  const numbers = numbersIn(outline?.getAttribute("d") ?? outline?.getAttribute("points"));
  const xs = numbers.filter((_, index) => index % 2 === 0);
  const ys = numbers.filter((_, index) => index % 2 === 1);
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  return new DOMRect(left, top, Math.max(...xs) - left, Math.max(...ys) - top);
}

function svgElement(tag: string, attributes: object, ...children: (Node | string)[]): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

export function widthOf(text: string): number {
  return Math.max(12, 5.4 * text.length + 6);
}

export function badge(text: string, className: string, right: number, middle: number): SVGElement {
  const width = widthOf(text);
  return svgElement(
    "g",
    { class: `tg-pill ${className}` },
    svgElement("rect", { x: right - width, y: middle - 6, width, height: 12, rx: 6 }),
    svgElement("text", { x: right - width / 2, y: middle + 3.2, "text-anchor": "middle" }, text),
  );
}

function toggle(isOpen: boolean, x: number, y: number): SVGElement {
  return svgElement(
    "g",
    { class: "tg-toggle", transform: `translate(${String(x)} ${String(y)})` },
    svgElement("title", {}, isOpen ? "Close" : "Open"),
    svgElement("circle", { r: 7 }),
    svgElement("path", { d: isOpen ? "M-3,-1.5L0,1.5L3,-1.5" : "M-1.2,-3L1.8,0L-1.2,3" }),
  );
}
