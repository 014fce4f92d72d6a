import { button, chooser, element, messageOf, newestOnly, searchBox } from "../../dom";
import type { Host } from "../../host";
import { layOut, warmUp } from "../../layout";
import { isGroup } from "./answers";
import type { Drawing, Entry, Measurement } from "./answers";
import { Details, link } from "./details";
import { ancestry, search, selected } from "./finding";
import { Folding } from "./folding";
import { Picture } from "./picture";
import type { Shape } from "./picture";
import { standalone } from "../../saving";
import { Viewport } from "./viewport";
import "./graph.css";

const ZOOM_STEP = 1.25;
const PATIENCE_MILLISECONDS = 600; // after which a layout offers to stop

export default function mount(el: HTMLElement, host: Host): () => void {
  warmUp(host);
  const view = new GraphView(el, host);
  return () => view.stop();
}

class GraphView {
  private readonly viewport = new Viewport();
  private readonly folding: Folding;
  private readonly details: Details;
  private readonly functions = chooser("Function", (name) => this.host.update({ function: name }));
  private readonly metrics = chooser("Metric", () => this.run(this.measure()));
  private readonly query = searchBox("Find a node", () => this.run(this.find(0)));
  private readonly tally = element("span", "tg-muted");
  private readonly newestMeasurement = newestOnly();
  private readonly newestIndex = newestOnly();
  private picture: Picture<Drawing> | undefined;
  private at: object = {}; // the branch, step and function of the picture
  private drawn: Promise<unknown> = Promise.resolve();
  private layout = new AbortController();
  private chosen: Shape | undefined;
  private match = -1;

  constructor(
    el: HTMLElement,
    private readonly host: Host,
  ) {
    this.folding = new Folding(host);
    this.details = new Details(host, (shape) => this.focus(shape));
    el.append(this.toolbar(), this.viewport.el, this.details.el);
    const canvas = this.viewport.el;
    canvas.role = "group";
    canvas.ariaLabel = "Graph. Up and Down move, Enter selects, Space opens or closes a group.";
    canvas.onclick = (event) => this.click(event);
    canvas.ondblclick = ({ target }) => {
      if (!isOnToggle(target)) this.toggle(this.picture?.shapeAt(target));
    };
    canvas.onkeydown = (event) => this.press(event);
    this.query.onkeydown = ({ key, shiftKey }) => {
      if (key === "Enter") this.run(this.find(shiftKey ? -1 : 1));
    };
    host.follow(["branch", "step", "function", "branches"], () => (this.drawn = this.draw()));
    host.follow(["selection"], () => this.revealSelection());
  }

  stop(): void {
    this.layout.abort();
  }

  private toolbar(): HTMLElement {
    const named = (text: string, title: string, onClick: () => void) =>
      Object.assign(button(text, title, onClick), { ariaLabel: title });
    this.functions.hidden = true;
    this.metrics.append(new Option("No metric", ""));
    return element(
      "div",
      "tg-toolbar",
      this.functions,
      this.query,
      this.tally,
      element("span", "tg-spacer"),
      this.metrics,
      named("−", "Zoom out", () => this.viewport.zoom(1 / ZOOM_STEP)),
      named("+", "Zoom in", () => this.viewport.zoom(ZOOM_STEP)),
      button("Fit", "Show the whole graph (0)", () => this.viewport.fit()),
      button("Reset", "Put the groups back as they were at first", () => {
        this.folding.reset();
        this.run(this.draw());
      }),
      button("SVG", "Save as SVG", () => {
        if (!this.picture) return;
        const { svg, drawing } = this.picture;
        this.host.download(`${drawing.function}.svg`, "image/svg+xml", standalone(svg));
      }),
    );
  }

  private run(work: Promise<unknown>): void {
    work.catch((error: unknown) => this.details.say(messageOf(error)));
  }

  /** Returns nothing if another drawing has overtaken this one. */
  private async draw(anchor?: string): Promise<Picture | undefined> {
    this.stop();
    const { signal } = (this.layout = new AbortController());
    const { branch, step, function: wanted } = this.host.state;
    let at = { branch, step, function: null as string | null };
    let drawing = await this.folding.draw(at);
    if (wanted && drawing.functions.indexOf(wanted) > 0) {
      at = { ...at, function: wanted };
      drawing = await this.folding.draw(at);
    }
    const svg = await this.layOut(drawing, signal);
    if (!svg) return undefined;

    const hadFocus = this.viewport.el.contains(document.activeElement);
    const focused = this.picture?.shapeAt(document.activeElement)?.item.id;
    const picture = new Picture(svg, drawing);
    [this.picture, this.at] = [picture, at];
    this.fillChoosers(drawing);
    this.details.summarise(drawing, null);
    this.choose(picture.find(this.chosen?.item.id));
    if (anchor && drawing.notice) this.details.say(drawing.notice);
    this.viewport.show(picture, anchor);
    if (hadFocus) (picture.find(focused)?.el ?? this.viewport.el).focus({ preventScroll: true });
    this.run(this.measure());
    if (this.query.value.trim()) this.run(this.markMatches());
    return picture;
  }

  private async layOut({ dot }: Drawing, signal: AbortSignal): Promise<SVGSVGElement | undefined> {
    const cancel = link("Cancel", "Stop the layout", () => {
      this.stop();
      this.details.say("The layout was cancelled, so the graph above is out of date.");
    });
    const timer = setTimeout(() => {
      if (!signal.aborted) this.details.say("Laying out…", cancel);
    }, PATIENCE_MILLISECONDS);
    try {
      return await layOut(this.host, dot, signal);
    } catch (error) {
      if (signal.aborted) return undefined;
      this.details.say("Close some groups, or press Reset.");
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  private fillChoosers({ functions, function: shown, metrics }: Drawing): void {
    this.functions.replaceChildren(...functions.map((name) => new Option(name, name)));
    this.functions.value = shown;
    this.functions.hidden = functions.length < 2;
    if (this.metrics.length > 1) return;
    this.metrics.append(...Object.entries(metrics).map(([name, title]) => new Option(title, name)));
  }

  private async measure(): Promise<void> {
    const { picture, at } = this;
    const metric = this.metrics.value;
    const asked = metric ? this.host.ask<Measurement>("measure", { ...at, metric }) : null;
    const measurement = await this.newestMeasurement(Promise.resolve(asked));
    picture?.overlay(measurement);
    if (picture) this.details.summarise(picture.drawing, measurement);
  }

  private choose(shape: Shape | undefined): void {
    this.chosen = shape;
    this.picture?.emphasise([]);
    if (shape && this.picture) this.details.showShape(this.picture, shape);
    else this.details.clear();
  }

  private focus(shape: Shape | undefined): void {
    if (!shape) return;
    shape.el.focus({ preventScroll: true });
    this.choose(shape);
    this.viewport.bringIntoView(shape);
  }

  private click(event: MouseEvent): void {
    const edges = this.picture?.edgesAt(event.target);
    const shape = this.picture?.shapeAt(event.target);
    if (isOnToggle(event.target)) {
      event.preventDefault(); // which keeps the frame from selecting it
      if (event.detail < 2) this.toggle(shape);
    } else this.choose(shape);
    if (edges && this.picture) this.details.showEdges(this.picture, edges);
  }

  private toggle(shape: Shape | undefined): void {
    if (!shape || !isGroup(shape.item)) return;
    const { id } = shape.item;
    if (shape.isOpen) this.folding.close(shape.item);
    else this.folding.open(id);
    const drawn = this.draw(id).then((picture) => {
      const now = picture?.find(id);
      if (now) this.viewport.bringIntoView(now);
      if (this.host.isOffline && now?.isOpen === shape.isOpen) {
        const wanted = now.isOpen ? "closed" : "open";
        this.details.say(`This file holds no drawing with that group ${wanted}.`);
      }
    });
    this.run(drawn);
  }

  /** Left and Right are the frame's, which steps through the passes with them. */
  private press(event: KeyboardEvent): void {
    if (!this.picture || event.ctrlKey || event.metaKey || event.altKey) return;
    const { picture, viewport } = this;
    const shape = picture.shapeAt(event.target);
    const move = (by: 1 | -1) =>
      this.focus(shape ? picture.next(shape, by, event.shiftKey) : viewport.firstInView());
    const action = {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      Home: () => this.focus(picture.shapes[0]),
      End: () => this.focus(picture.shapes.at(-1)),
      " ": () => this.toggle(shape),
      "+": () => viewport.zoom(ZOOM_STEP),
      "=": () => viewport.zoom(ZOOM_STEP),
      "-": () => viewport.zoom(1 / ZOOM_STEP),
      "0": () => viewport.fit(),
      "/": () => this.query.focus(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  private index(): Promise<Entry[]> {
    return this.host.ask<Entry[]>("index", this.at);
  }

  /** Outline the nodes that match the search, and the closed groups that hold some. */
  private async markMatches(): Promise<[Entry[], Entry[]]> {
    const query = this.query.value.trim();
    const entries = await this.newestIndex(query ? this.index() : Promise.resolve([]));
    const [found, around] = [search(entries, query), ancestry(entries)];
    const ids = new Set(found.map(([id]) => id));
    const holders = new Set(found.flatMap(around));
    for (const { el, item, isOpen } of this.picture?.shapes ?? []) {
      el.classList.toggle("tg-match", ids.has(item.id) || (!isOpen && holders.has(item.id)));
    }
    const [place, count] = [String(this.match + 1), found.length.toLocaleString("en")];
    const isAtOne = this.match >= 0 && this.match < found.length;
    this.tally.textContent = query && (isAtOne ? `${place} of ${count}` : `${count} found`);
    return [entries, found];
  }

  /** Typing only marks the matches. Enter then goes from one to the next. */
  private async find(by: -1 | 0 | 1): Promise<void> {
    if (by === 0) this.match = -1;
    const [entries, found] = await this.markMatches();
    if (by === 0 || found.length === 0) return;
    this.match = (Math.max(this.match, -by) + by + found.length) % found.length;
    await this.reveal(entries, found[this.match]);
    await this.markMatches();
  }

  private async revealSelection(): Promise<void> {
    const { selection } = this.host.state;
    const { origins = [], node = "" } = this.chosen?.item ?? {};
    const isOwn = String(origins) === String(selection.origins) && node === String(selection.nodes);
    if (isOwn || selection.origins.length + selection.nodes.length === 0) return;
    await this.drawn.catch(() => undefined);
    // An exported file has no index of a huge graph. The closed group is marked all the same.
    const entries = await this.index().catch(() => []);
    if (selection !== this.host.state.selection) return;
    const found = selected(entries, selection);
    await this.reveal(entries, found.find(([id]) => this.picture?.find(id)) ?? found[0]);
  }

  private async reveal(entries: Entry[], entry: Entry | undefined): Promise<void> {
    if (!entry) return;
    const around = ancestry(entries)(entry);
    if (!this.picture?.find(entry[0])) {
      this.folding.open(...around);
      if (!(await this.draw())) return;
    }
    const shape = [...around, entry[0]].flatMap((id) => this.picture?.find(id) ?? []).at(-1);
    this.choose(shape);
    if (shape) this.viewport.bringIntoView(shape);
  }
}

function isOnToggle(target: EventTarget | null): boolean {
  return target instanceof Element && target.closest(".tg-toggle") !== null;
}
