// The strip under the graph: the pass's changes, or what is known of the chosen node or edge.

import { button, element, messageOf } from "../../dom";
import type { Host } from "../../host";
import { SIGNS } from "./answers";
import type { Carried, Drawing, Edge, Measurement } from "./answers";
import { inUnits } from "./picture";
import type { Picture, Shape } from "./picture";

const HINT = "Click an edge to see why it is fused, or why not.";
const MOST_EDGES = 8;

export class Details {
  readonly el: HTMLElement;
  private readonly subject = element("div", "tg-graph-subject");
  private readonly summary = element("div", "tg-graph-summary");

  constructor(
    private readonly host: Host,
    private readonly goTo: (shape: Shape) => void,
  ) {
    this.el = element("div", "tg-graph-details", this.subject, this.summary);
    this.subject.ariaLive = "polite";
  }

  summarise({ summary }: Drawing, measurement: Measurement | null): void {
    const parts = summary.map(([change, text]) =>
      element("span", "", element("b", `tg-${change}`, SIGNS[change]), ` ${text}`),
    );
    if (parts.length === 0) parts.push(element("span", "", "No change in this graph"));
    if (measurement) {
      const { amounts, unit, symbols } = measurement;
      const sizes = symbols.length ? ` with ${symbols.join(" = ")} = 1` : "";
      parts.push(element("span", "", `${inUnits(amounts[""] ?? 0, unit)} in all${sizes}`));
    }
    this.summary.replaceChildren(...parts, element("span", "tg-graph-hint", HINT));
  }

  clear(): void {
    this.subject.replaceChildren();
  }

  say(text: string, ...more: Node[]): void {
    this.subject.replaceChildren(element("div", "tg-muted", text, " ", ...more));
  }

  showShape(picture: Picture, shape: Shape): void {
    const { heading, facts, change } = shape.item;
    const number = picture.boxes.indexOf(shape);
    const edges = picture.drawing.edges.filter(({ head, tail }) => [head, tail].includes(number));
    picture.emphasise(edges);
    // These are the keyboard's way to the edges.
    const outgoing = edges.find(({ tail }) => tail === number);
    const ways = [...edges.filter(({ head }) => head === number), ...(outgoing ? [outgoing] : [])];
    const links = ways.slice(0, MOST_EDGES).map((edge) => {
      const text = `${edge === outgoing ? "↓" : "↑"} ${edge.values[0]?.name ?? ""}`;
      return link(text, "Explain this edge", () => {
        this.showEdges(picture, [edge]);
        this.subject.querySelector("button")?.focus({ preventScroll: true });
      });
    });
    const said = [change && `${change} by this pass`, ...facts].filter(Boolean).join(" · ");
    this.subject.replaceChildren(
      element("code", "", heading),
      element("div", "tg-muted", said, ...links),
    );
  }

  showEdges(picture: Picture, edges: Edge[]): void {
    picture.emphasise(edges);
    const rows = edges.slice(0, MOST_EDGES).flatMap((edge) => {
      const source = picture.boxes[edge.tail];
      const rest = edge.count - edge.values.length;
      return [
        ...edge.values.map((value) => this.explain(value, edge, source)),
        ...(rest ? [element("div", "tg-muted", `and ${String(rest)} more`)] : []),
      ];
    });
    this.subject.replaceChildren(...rows);
  }

  private explain(value: Carried, edge: Edge, source: Shape | undefined): HTMLElement {
    const { name, type, reason, action } = value;
    const state = edge.isRemoved ? "removed" : edge.isFused ? "fused" : "in memory";
    const heading = element("div", "tg-graph-edge", element("code", "", `${name}: ${type}`));
    heading.append(element("span", "tg-badge", state));
    if (action && !this.host.isOffline) {
      const [text, verb] = action === "forbid" ? ["Forbid", "stores"] : ["Allow", "may fuse"];
      const act = () => {
        this.say("Compiling the branch…");
        this.host
          .ask(action, { branch: this.host.state.branch, value: name }, "whatif")
          .catch((error: unknown) => this.say(messageOf(error)));
      };
      heading.append(button(text, `Make a branch that ${verb} ${name}`, act));
    }
    if (source) heading.append(link("source", "Go to where it is made", () => this.goTo(source)));
    return element("div", "", heading, element("div", "", reason));
  }
}

export function link(text: string, title: string, onClick: () => void): HTMLButtonElement {
  return Object.assign(button(text, title, onClick), { className: "tg-link" });
}
