// A chart as SVG, one unit to the pixel.

import type { Box, Chart, Dot, Line, Tie } from "./marks";
import { scaleOf, ticksOf, tickText } from "./scales";

const ROW = 20;
const TALLEST_LANE = 34;
const LETTER = 6.7; // the width of one, on average
const LEGEND_ROW = 15;

export function drawChart(chart: Chart, width: number, height: number, tie: Tie): SVGSVGElement {
  const widest = (texts: string[]) => LETTER * Math.max(0, ...texts.map((each) => each.length));
  const hasRows = chart.names.length > 0;
  const left = hasRows ? Math.min(widest(chart.names) + 10, 0.36 * width) : 48;
  const right = width - Math.max(0.8 * widest(chart.notes) + 10, 16);
  const legend = layOutLegend(chart.lines, left, width);
  const top = 22 + LEGEND_ROW * (1 + (legend.at(-1)?.row ?? -1));
  const room = Math.max(height - top - 36, 150);
  const lane = Math.min(TALLEST_LANE, Math.max(ROW, room / chart.names.length));
  const bottom = top + (hasRows ? chart.names.length * (chart.notes.length ? ROW : lane) : room);
  const [x, y] = [scaleOf(chart.x, left, right), scaleOf(chart.y, bottom, top)];

  const svg = shape("svg", "tg-chart", { width, height: bottom + 36 });
  svg.setAttribute("viewBox", `0 0 ${String(width)} ${String(bottom + 36)}`);
  svg.role = "group";
  svg.ariaLabel = chart.title;
  svg.append(text(chart.title, "tg-chart-title", 0, 9));

  for (const tick of ticksOf(chart.x, (right - left) / 70)) {
    const line = shape("line", "tg-grid", { x1: x(tick), x2: x(tick), y1: top, y2: bottom + 3 });
    svg.append(line, text(tickText(tick), "tg-faint", x(tick), bottom + 11, "middle"));
  }
  for (const tick of ticksOf(chart.y, 5)) {
    const line = shape("line", "tg-grid", { x1: left - 3, x2: right, y1: y(tick), y2: y(tick) });
    svg.append(line, text(tickText(tick), "tg-faint", left - 6, y(tick), "end"));
  }
  // A chart that is zoomed is wider than what is seen of it.
  const middle = Math.min((left + right) / 2, left + 400);
  svg.append(text(chart.x.label, "tg-faint", middle, bottom + 27, "middle"));
  const upright = svg.appendChild(text(chart.y.label, "tg-faint", 0, 0, "middle"));
  upright.setAttribute("transform", `translate(7 ${String((top + bottom) / 2)}) rotate(-90)`);

  const nameAt = (row: number) =>
    text(fitted(chart.names[row] ?? "", left - 4), "", left - 6, y(row), "end");
  const drawBox = (box: Box, row: number) => {
    const place = { x: x(box.left), y: y(box.top), height: y(box.bottom) - y(box.top) };
    const across = Math.max(x(box.right) - place.x, 0.5);
    const body = shape("rect", across > 3 ? "tg-body tg-edged" : "tg-body", place);
    body.setAttribute("width", String(across));
    const mark = shape("g", `tg-mark tg-${box.tone}`, {}, body);
    if (box.label && across > 5 * LETTER) {
      const label = fitted(box.label, across);
      mark.append(text(label, "tg-inside", place.x + 3, place.y + place.height / 2));
    }
    // In a list, the whole row answers to a click.
    if (chart.notes.length) {
      mark.prepend(shape("rect", "tg-band", { x: 0, y: y(row) - ROW / 2, width, height: ROW }));
      mark.append(nameAt(row), text(chart.notes[row] ?? "", "tg-faint", width - 2, y(row), "end"));
    }
    tie(mark, box.subject);
    return mark;
  };
  const drawDot = (dot: Dot) => {
    const [cx, cy, r] = [x(dot.x), y(dot.y), 1.2 * dot.radius];
    const body = shape("circle", "tg-body", { cx, cy, r });
    const mark = shape("g", `tg-mark tg-${dot.tone}`, {}, body);
    const side = cx + LETTER * dot.label.length + r > width ? -1 : 1;
    const anchor = side > 0 ? "start" : "end";
    if (dot.label) mark.append(text(dot.label, "", cx + side * (r + 2), cy - r - 4, anchor));
    tie(mark, dot.subject);
    return mark;
  };

  if (!chart.notes.length) svg.append(...chart.names.map((_, row) => nameAt(row)));
  svg.append(...chart.boxes.map(drawBox));
  for (const line of chart.lines) {
    svg.append(stroke(line, line.points.map(([a, b]) => [x(a), y(b)])));
  }
  svg.append(...chart.dots.map(drawDot));
  for (const { line, at, row } of legend) {
    const level = 26 + LEGEND_ROW * row;
    const sample = stroke(line, [at, at + 20].map((each) => [each, level]));
    svg.append(sample, text(line.label, "tg-faint", at + 24, level));
  }
  return svg;
}

function layOutLegend(lines: Line[], left: number, width: number) {
  let [next, row] = [left, 0];
  return lines
    .filter((line) => line.label)
    .map((line) => {
      const size = 34 + 0.84 * LETTER * line.label.length;
      if (next > left && next + size > width) [next, row] = [left, row + 1];
      next += size;
      return { line, at: next - size, row };
    });
}

function stroke({ tone, dashes }: Line, points: number[][]): SVGElement {
  const pattern = dashes ? `${String(dashes)} 3` : "none";
  const look = { points: points.join(" "), "stroke-dasharray": pattern };
  return shape("polyline", `tg-stroke tg-${tone}`, look);
}

/** Keep both ends of a name, since kernels differ at either. */
function fitted(name: string, pixels: number): string {
  const room = Math.floor(pixels / LETTER);
  if (name.length <= room) return name;
  const end = Math.floor(room / 3);
  return `${name.slice(0, room - end - 1)}…${name.slice(name.length - end)}`;
}

function text(words: string, className: string, x: number, y: number, anchor = "start") {
  return shape("text", className, { x, y, dy: "0.35em", "text-anchor": anchor }, words);
}

export function shape<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  className: string,
  attributes: Record<string, string | number>,
  ...children: (Node | string)[]
): SVGElementTagNameMap[Tag] {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.setAttribute("class", className);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}
