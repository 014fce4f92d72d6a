import { button, checkbox, chooser, element, newestOnly } from "../../dom";
import type { Host } from "../../host";
import { layOut, warmUp } from "../../layout";
import { Lazy } from "../../lazy";
import { isGroup } from "../graph/answers";
import { Folding } from "../graph/folding";
import { Picture } from "../graph/picture";
import type { Shape } from "../graph/picture";
import { standalone } from "../../saving";
import { Viewport } from "../graph/viewport";
import type { Box, Reasons, Sheet, Stage } from "./answers";
import { paint, trace } from "./marks";
import { Mover } from "./mover";
import { copiesPanel, reasonsPanel, stepPanel, Text } from "./panels";
import "../graph/graph.css";
import "./placement.css";

const PLANNER = "PlanDevices";

export default function mount(el: HTMLElement, host: Host): () => void {
  warmUp(host);
  const view = new PlacementView(el, host);
  return () => view.stop();
}

class PlacementView {
  private readonly viewport = new Viewport();
  private readonly text = new Text();
  private readonly panel = element("div", "tg-rows tg-placement-panel");
  private readonly lazy = new Lazy(this.panel);
  private readonly functions = chooser("Function", (name) => this.host.update({ function: name }));
  private readonly total = element("button", "tg-link");
  private readonly solving = checkbox("Step the solver", () => this.host.attempt(() => this.draw()));
  private readonly slider = element("input", "tg-placement-slider");
  private readonly stepper = element("span", "tg-placement-stepper");
  private readonly problem = element("div", "tg-error");
  private readonly folding: Folding<Sheet>;
  private readonly newest = newestOnly();
  private layout = new AbortController();
  private shown: { picture: Picture; sheet: Sheet; at: object } | undefined;

  constructor(
    el: HTMLElement,
    private readonly host: Host,
  ) {
    this.folding = new Folding(host);
    const side = element("div", "tg-placement-side", this.text.el, this.panel);
    const body = element("div", "tg-placement-body", this.viewport.el, side);
    el.append(this.toolbar(), new Mover(host).el, this.problem, body);
    const canvas = this.viewport.el;
    canvas.role = "group";
    canvas.ariaLabel = "Graph by device. Up and Down move, Enter selects, Space opens a group.";
    canvas.onclick = (event) => {
      if (!(event.target as Element).closest(".tg-toggle")) return;
      event.preventDefault(); // which keeps the frame from selecting it
      this.toggle(this.shown?.picture.shapeAt(event.target));
    };
    canvas.onkeydown = (event) => this.press(event);
    body.addEventListener("click", (event) => this.extend(event));
    body.addEventListener("keydown", (event) => event.key === "Enter" && this.extend(event));
    host.follow(["branch", "step", "function", "branches"], () => this.draw());
    host.follow(["selection"], () => this.explain());
  }

  stop(): void {
    this.layout.abort();
  }

  private toolbar(): HTMLElement {
    const move = (by: number) => {
      this.slider.valueAsNumber += by;
      this.host.attempt(() => this.explain());
    };
    Object.assign(this.slider, { type: "range", min: "0", value: "0", ariaLabel: "Solver step" });
    this.slider.oninput = () => move(0);
    const back = button("‹", "The step before", () => move(-1));
    const on = button("›", "The next step", () => move(1));
    [back.ariaLabel, on.ariaLabel] = [back.title, on.title];
    this.stepper.append(back, this.slider, on);
    this.functions.hidden = this.stepper.hidden = true;
    this.total.title = "List the copies";
    this.total.onclick = () => this.host.update({ selection: { origins: [], nodes: [] } });
    return element(
      "div",
      "tg-toolbar",
      this.functions,
      this.total,
      element("span", "tg-spacer"),
      this.solving.label,
      this.stepper,
      button("Fit", "Show the whole graph", () => this.viewport.fit()),
      button("SVG", "Save as SVG", () => {
        const svg = this.shown?.picture.svg;
        if (svg) this.host.download("placement.svg", "image/svg+xml", standalone(svg));
      }),
    );
  }

  /** The latest run of the planner by this step, or its first. One that failed comes before all. */
  private run(): number {
    const { branch, step } = this.host.state;
    const { steps = [], failure = null } = this.host.branches[branch] ?? {};
    const runsIn = (names: string[]) => names.filter((name) => name === PLANNER).length;
    if (failure?.name === PLANNER) return runsIn(steps);
    const runs = runsIn(steps.slice(0, step + 1));
    // The run that follows is the one that carries out what was placed.
    const isAhead = steps[step] === "PlaceOperators" && runs < runsIn(steps);
    return isAhead ? runs : Math.max(0, runs - 1);
  }

  private async draw(anchor?: string): Promise<void> {
    this.stop();
    const { signal } = (this.layout = new AbortController());
    const { branch, function: wanted } = this.host.state;
    const { failure, isRunning, steps } = this.host.branches[branch] ?? {};
    if (isRunning && !steps?.includes(PLANNER)) return;
    const solving = this.solving.input.checked;
    let at = { branch, run: this.run(), function: null as string | null };
    let sheet = await this.folding.draw({ ...at, solving });
    if (wanted && sheet.functions.indexOf(wanted) > 0) {
      at = { ...at, function: wanted };
      sheet = await this.folding.draw({ ...at, solving });
    }
    const cannotRun = failure && failure.name !== PLANNER;
    this.problem.textContent = cannotRun ? `This plan cannot run. ${failure.message}` : "";
    if (sheet === this.shown?.sheet) return;
    const svg = await layOut(this.host, sheet.dot, signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    if (!svg) return;

    const hadFocus = this.viewport.el.contains(document.activeElement);
    const picture = new Picture(svg, sheet);
    this.shown = { picture, sheet, at };
    this.functions.replaceChildren(...sheet.functions.map((name) => new Option(name, name)));
    this.functions.value = sheet.function;
    this.functions.hidden = sheet.functions.length < 2;
    this.total.textContent = (sheet.isLowered ? "After lowering: " : "") + sheet.total;
    this.stepper.hidden = !solving;
    this.slider.max = String(sheet.steps);
    this.text.show(sheet.lines, sheet.places);
    paint(picture, sheet.places);
    this.viewport.show(picture, anchor);
    if (hadFocus) (picture.find(anchor)?.el ?? this.viewport.el).focus({ preventScroll: true });
    await this.explain();
  }

  /** Fill the panel: with the solver's step, the conflict, the selection's reasons or the copies. */
  private async explain(): Promise<void> {
    if (!this.shown) return;
    const { picture, sheet, at } = this.shown;
    const value = this.selectedValue(sheet);
    const fill = (nodes: Node[], chains: string[][]) => {
      this.panel.replaceChildren(...nodes);
      trace(picture, sheet.function, chains);
    };
    this.lazy.clear();
    if (this.solving.input.checked) {
      const done = this.slider.valueAsNumber;
      const stage = await this.newest(this.host.ask<Stage>("stage", { ...at, done }));
      paint(picture, stage.places);
      this.text.repaint(stage.places);
      fill(stepPanel(stage, done, sheet.steps), [stage.step?.nodes ?? []]);
      const [touched] = stage.step?.nodes.filter((n) => n.startsWith(`${sheet.function}/`)) ?? [];
      await this.bringIntoView(touched?.slice(sheet.function.length + 1));
      return;
    }
    const asked = sheet.conflict ?? (value && this.host.ask<Reasons>("why", { ...at, value }));
    const reasons = await this.newest(Promise.resolve(asked));
    const chains = reasons ? reasons.chains.map(({ nodes }) => nodes) : [];
    fill(reasons ? reasonsPanel(reasons, !!sheet.conflict) : copiesPanel(sheet, this.lazy), chains);
    await this.bringIntoView(value);
  }

  private selectedValue({ function: name, lines, places }: Sheet): string | undefined {
    const { nodes, origins } = this.host.state.selection;
    const named = nodes.flatMap((key) => (key.startsWith(`${name}/`) ? key.split("/")[1] : []) ?? []);
    const wanted = new Set(origins);
    const related = lines.filter(([, , ids, node]) => node && ids.some((id) => wanted.has(id)));
    const candidates = [...named.reverse(), ...related.flatMap(([, defines]) => defines).reverse()];
    return candidates.find((value) => Object.hasOwn(places, value));
  }

  private async bringIntoView(value: string | undefined): Promise<void> {
    const holds = ({ item }: Shape) => value && (item as Box).values.includes(value);
    const shape = this.shown?.picture.boxes.find(holds);
    if (shape) this.viewport.bringIntoView(shape);
    if (value) await this.text.bringIntoView(value);
  }

  /** With Shift, a click or Enter adds to the selection. */
  private extend(event: MouseEvent | KeyboardEvent): void {
    const chosen = (event.target as Element).closest<HTMLElement>("[data-origins]");
    if (!event.shiftKey || !chosen) return;
    event.preventDefault();
    getSelection()?.removeAllRanges();
    const { origins, nodes } = this.host.state.selection;
    const words = (text = "") => text.split(" ").filter(Boolean);
    const selection = {
      origins: [...new Set([...origins, ...words(chosen.dataset.origins).map(Number)])],
      nodes: [...new Set([...nodes, ...words(chosen.dataset.node)])],
    };
    this.host.update({ selection });
  }

  private toggle(shape: Shape | undefined): void {
    if (!shape || !isGroup(shape.item)) return;
    if (shape.isOpen) this.folding.close(shape.item);
    else this.folding.open(shape.item.id);
    this.host.attempt(() => this.draw(shape.item.id));
  }

  private press(event: KeyboardEvent): void {
    const picture = this.shown?.picture;
    const shape = picture?.shapeAt(event.target);
    const by = ({ ArrowDown: 1, ArrowUp: -1 } as const)[event.key];
    if (!picture || (!by && event.key !== " ")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!by) {
      this.toggle(shape);
      return;
    }
    const next = shape ? picture.next(shape, by, false) : this.viewport.firstInView();
    next?.el.focus({ preventScroll: true });
    if (next) this.viewport.bringIntoView(next);
  }
}
