const PROPERTIES = [
  "fill",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "paint-order",
  "visibility",
  "fill-opacity",
  "font-family",
  "font-size",
  "font-weight",
  "text-decoration-line",
];

/** The drawing as a file that needs no style sheet: each element gets its look written on it. */
export function standalone(svg: SVGSVGElement): string {
  const copy = svg.cloneNode(true) as SVGSVGElement;
  const originals = svg.querySelectorAll("*");
  copy.querySelectorAll("*").forEach((el, index) => {
    for (const name of el.getAttributeNames()) {
      if (/^(data-|aria-|tabindex|role|style)/.test(name)) el.removeAttribute(name);
    }
    if (el.matches("g, title")) return;
    const style = getComputedStyle(originals.item(index));
    const look = PROPERTIES.map((name) => `${name}:${plain(style.getPropertyValue(name))}`);
    el.setAttribute("style", look.join(";"));
  });
  for (const control of copy.querySelectorAll(".tg-target, .tg-toggle")) control.remove();

  const paper = document.createElementNS(svg.namespaceURI, "rect");
  paper.setAttribute("fill", plain(getComputedStyle(svg).backgroundColor));
  for (const side of ["width", "height"] as const) {
    paper.setAttribute(side, "100%");
    copy.setAttribute(side, String(svg.viewBox.baseVal[side]));
  }
  copy.prepend(paper);
  return new XMLSerializer().serializeToString(copy);
}

/** Browsers give a mixed colour as `color(srgb ...)`, which drawing programs do not read. */
function plain(value: string): string {
  return value.replace(/color\(srgb ([^)]*)\)/, (_, channels: string) => {
    const bytes = channels.split(" ", 3).map((each) => Math.round(255 * Number(each)));
    return `rgb(${bytes.join(",")})`;
  });
}
