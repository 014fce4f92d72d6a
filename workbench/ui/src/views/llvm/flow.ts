// The control-flow graph, with each block linked to the statements in it.

import { linked } from "../../dom";
import type { Host } from "../../host";
import { layOut } from "../../layout";

export interface Flow {
  dot: string;
  blocks: { origins: number[]; nodes: string }[];
}

export async function drawFlow(host: Host, flow: Flow, signal: AbortSignal): Promise<SVGSVGElement> {
  const svg = await layOut(host, flow.dot, signal);
  svg.querySelectorAll("title").forEach((title) => title.remove());
  flow.blocks.forEach(({ origins, nodes }, number) => {
    const block = svg.querySelector<SVGElement>(`#block-${String(number)}`);
    if (block) linked(block, origins, nodes).tabIndex = 0;
  });
  svg.querySelectorAll("[id]").forEach((each) => each.removeAttribute("id"));
  return svg;
}

/** At a zoom of 1, the graph shrinks to fit its box, for as long as it can still be read. */
export function setZoom(svg: SVGSVGElement, zoom: number): void {
  const { width } = svg.viewBox.baseVal;
  const [least, most] = [`${String(0.85 * width)}px`, `${String(1.2 * width)}px`];
  svg.style.width = `calc(${String(zoom)} * clamp(${least}, 100%, ${most}))`;
  svg.style.height = "auto";
}
