// Long lists, of which only the parts that have come into sight are in the page.

import { element, messageOf, reveal } from "./dom";

export interface Part {
  readonly el: HTMLElement;
  /** Draw the part now, if that has not happened yet. */
  open(): Promise<void>;
}

export type Draw = () => Node[] | Promise<Node[]>;

export class Lazy {
  private readonly parts = new WeakMap<Element, Part>();
  private readonly lookout: IntersectionObserver;
  private kept: Element | undefined;

  constructor(scroller: HTMLElement) {
    this.lookout = new IntersectionObserver(
      (sightings) => {
        for (const each of sightings) {
          if (each.isIntersecting) void this.parts.get(each.target)?.open();
        }
      },
      { root: scroller, rootMargin: "300px" },
    );
    for (const type of ["wheel", "pointerdown", "keydown"]) {
      scroller.addEventListener(type, () => (this.kept = undefined), { passive: true });
    }
  }

  /** Forget all the parts, before the list is drawn afresh. */
  clear(): void {
    this.lookout.disconnect();
    this.kept = undefined;
  }

  /** Parts that fill above an element push it down. Scroll after it until the user takes over. */
  keepInSight(el: Element | undefined): void {
    this.kept = el;
  }

  /** An empty box of about the right height, which fills as it comes into sight. */
  onSight(pixels: number, draw: Draw): Part {
    const el = element("div", "");
    el.style.height = `${String(pixels)}px`;
    const part = this.part(el, draw);
    this.parts.set(el, part);
    this.lookout.observe(el);
    return part;
  }

  /** A button that gives way to the content when pressed. */
  onPress(label: string, draw: Draw): Part {
    const fold = element("button", "tg-fold", label);
    const part = this.part(element("div", "", fold), draw);
    fold.onclick = () => {
      // Were the focus to vanish with the button, the arrow keys would go to the notebook.
      fold.parentElement?.closest<HTMLElement>("[tabindex]")?.focus({ preventScroll: true });
      void part.open();
    };
    return part;
  }

  /** Items in groups. The first group is drawn at once. */
  list<T>(items: T[], size: number, pixelsEach: number, draw: (item: T, index: number) => Node) {
    const groups: Part[] = [];
    for (let start = 0; start < items.length; start += size) {
      const some = items.slice(start, start + size);
      const drawAll = () => some.map((item, index) => draw(item, start + index));
      groups.push(this.onSight(some.length * pixelsEach, drawAll));
    }
    void groups[0]?.open();
    return {
      els: groups.map((group) => group.el),
      openAt: async (index: number) => groups[Math.floor(index / size)]?.open(),
    };
  }

  private part(el: HTMLElement, draw: Draw): Part {
    let opened: Promise<void> | undefined;
    const fill = async () => {
      this.lookout.unobserve(el);
      try {
        const drawn = draw();
        // What is at hand goes in before the next paint, rather than a task later.
        el.replaceChildren(...(Array.isArray(drawn) ? drawn : await drawn));
      } catch (error) {
        el.replaceChildren(element("div", "tg-error", messageOf(error)));
      }
      el.style.height = "";
      if (this.kept) reveal(this.kept);
    };
    return { el, open: () => (opened ??= fill()) };
  }
}
