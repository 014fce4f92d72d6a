// Pan and zoom. Panning is plain scrolling, so the wheel and the scroll bars work as anywhere else.

import { element } from "../../dom";
import type { Picture, Shape } from "./picture";

const SMALLEST = 0.03;
const LARGEST = 3;
const NATURAL = 1.2; // fitting makes nothing larger than this
const LEGIBLE = 0.8;
const DRAG_PIXELS = 4;
const GLIDE = { duration: 160, easing: "ease-out" };

export class Viewport {
  readonly el = element("div", "tg-graph-canvas");
  private picture: Picture | undefined;
  private scale = 1;

  constructor() {
    this.el.tabIndex = 0;
    this.el.addEventListener("wheel", (event) => this.pinch(event), { passive: false });
    this.el.addEventListener("pointerdown", (event) => this.drag(event));
  }

  /** Change pictures so that `anchor`, or else what is nearest the middle, stays where it is. */
  show(next: Picture, anchor?: string): void {
    const places = new Map(this.picture?.shapes.map((s) => [s.item.id, this.onScreen(s)]));
    const view = this.el.getBoundingClientRect();
    const isAtTop = this.el.scrollTop === 0;
    this.picture = next;
    this.el.replaceChildren(next.svg);
    if (places.size === 0) {
      const toFitWidth = (this.el.clientWidth - 1) / next.svg.viewBox.baseVal.width;
      this.scale = Math.max(LEGIBLE, Math.min(1, toFitWidth));
    }
    this.resize();
    this.el.scrollLeft = (this.el.scrollWidth - this.el.clientWidth) / 2;

    const offCentre = ({ item }: Shape) => {
      const place = places.get(item.id);
      if (!place) return Infinity;
      const middle = isAtTop ? view.y : view.y + view.height / 2;
      return Math.hypot(place.x + place.width / 2 - view.x - view.width / 2, place.y - middle);
    };
    const [central] = [...next.boxes].sort((a, b) => offCentre(a) - offCentre(b));
    const still = next.find(anchor) ?? central;
    const was = places.get(still?.item.id ?? "");
    if (!still || !was) return;
    const now = this.onScreen(still);
    const down = isAtTop && !anchor ? 0 : now.y - was.y;
    this.el.scrollBy(now.x + now.width / 2 - was.x - was.width / 2, down);
    this.glide(next, places);
  }

  zoom(factor: number, around?: { x: number; y: number }): void {
    if (!this.picture) return;
    const view = this.el.getBoundingClientRect();
    const { x, y } = around ?? { x: view.x + view.width / 2, y: view.y + view.height / 2 };
    const before = this.picture.svg.getBoundingClientRect();
    this.scale = Math.min(LARGEST, Math.max(SMALLEST, this.scale * factor));
    this.resize();
    const after = this.picture.svg.getBoundingClientRect();
    const growth = after.width / before.width;
    this.el.scrollBy(after.x + (x - before.x) * growth - x, after.y + (y - before.y) * growth - y);
  }

  fit(): void {
    if (this.picture) this.zoom(this.scaleToFit(this.picture.svg) / this.scale);
  }

  firstInView(): Shape | undefined {
    const { top } = this.el.getBoundingClientRect();
    return this.picture?.shapes.find((shape) => this.onScreen(shape).top >= top);
  }

  /** Scroll no more than it takes to see the shape, or at least its top. */
  bringIntoView(shape: Shape): void {
    const place = this.onScreen(shape);
    const { x, y } = this.el.getBoundingClientRect();
    const distance = (start: number, size: number, room: number) => {
      if (start >= 0 && start + size <= room) return 0;
      const margin = Math.max(8, Math.min(60, (room - size) / 2));
      return start < 0 ? start - margin : Math.min(start - margin, start + size + margin - room);
    };
    const { clientWidth, clientHeight } = this.el;
    const isWide = place.width > clientWidth;
    this.el.scrollBy(
      isWide
        ? place.x + place.width / 2 - x - clientWidth / 2
        : distance(place.x - x, place.width, clientWidth),
      distance(place.y - y, place.height, clientHeight),
    );
  }

  private scaleToFit({ viewBox }: SVGSVGElement): number {
    const { width, height } = viewBox.baseVal;
    const { clientWidth, clientHeight } = this.el;
    return Math.min(NATURAL, (clientWidth - 1) / width, (clientHeight - 1) / height);
  }

  private resize(): void {
    const svg = this.picture?.svg;
    svg?.setAttribute("width", String(svg.viewBox.baseVal.width * this.scale));
    svg?.setAttribute("height", String(svg.viewBox.baseVal.height * this.scale));
  }

  private onScreen({ el, bounds }: Shape): DOMRect {
    const { x, y } = el.ownerSVGElement?.getBoundingClientRect() ?? new DOMRect();
    const { scale } = this;
    const [left, top] = [x + bounds.x * scale, y + bounds.y * scale];
    return new DOMRect(left, top, bounds.width * scale, bounds.height * scale);
  }

  /** Boxes that have to move slide to their new places, so that the eye can follow them. */
  private glide(next: Picture, places: Map<string, DOMRect>): void {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    const moves = next.boxes.flatMap((shape) => {
      const [was, now] = [places.get(shape.item.id), this.onScreen(shape)];
      const [dx, dy] = was ? [was.x - now.x, was.y - now.y] : [0, 0];
      const from = new DOMMatrix().translate(dx / this.scale, dy / this.scale).toString();
      return Math.hypot(dx, dy) > 2 ? [{ el: shape.el, from }] : [];
    });
    for (const { el, from } of moves) el.animate({ transform: [from, "none"] }, GLIDE);
    if (moves.length === 0) return;
    for (const el of next.svg.querySelectorAll(".edge")) el.animate({ opacity: [0, 1] }, GLIDE);
  }

  /** Browsers report a pinch on a touchpad as the wheel with Ctrl held. */
  private pinch(event: WheelEvent): void {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoom(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 120), event);
  }

  private drag(start: PointerEvent): void {
    const isOutside = start.offsetX > this.el.clientWidth || start.offsetY > this.el.clientHeight;
    const isOnScrollBar = start.target === this.el && isOutside;
    if (start.button !== 0 || start.pointerType === "touch" || isOnScrollBar) return;
    const { scrollLeft, scrollTop } = this.el;
    const ended = new AbortController();
    const { signal } = ended;
    let isDragging = false;
    const move = ({ x, y }: PointerEvent) => {
      isDragging ||= Math.hypot(x - start.x, y - start.y) > DRAG_PIXELS;
      if (isDragging) this.el.scrollTo(scrollLeft + start.x - x, scrollTop + start.y - y);
    };
    const click = (event: Event) => {
      if (isDragging) event.stopPropagation();
    };
    const release = () => {
      window.removeEventListener("pointermove", move);
      setTimeout(() => ended.abort()); // after the click that ends the drag
    };
    window.addEventListener("pointermove", move, { signal });
    window.addEventListener("click", click, { signal, capture: true });
    window.addEventListener("pointerup", release, { signal });
    window.addEventListener("pointercancel", release, { signal });
  }
}
