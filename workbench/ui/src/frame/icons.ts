// The frame's few icons, each a path in a box of 16 by 16.

import { element } from "../dom";

const SVG = "http://www.w3.org/2000/svg";

const PATHS = {
  sidebar: "M2.5 3.5h11v9h-11zM6.5 3.5v9M4 6h1M4 8h1",
  split: "M2.5 3.5h11v9h-11zM8 3.5v9",
  pin: "M5.5 2.5h5M6.5 2.5v4l-2 3h7l-2-3v-4M8 9.5v4.5",
  dock: "M6.5 3.5h-3v9h9v-3M9 3.5h3.5V7M12.5 3.5l-5 5",
  close: "M4 4l8 8M12 4l-8 8",
};

export function icon(name: keyof typeof PATHS): SVGElement {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

export function iconButton(name: keyof typeof PATHS, label: string, onClick: () => void) {
  const button = element("button", "tg-icon", icon(name));
  button.ariaLabel = button.title = label;
  button.onclick = onClick;
  return button;
}
