import { LabIcon } from "@jupyterlab/ui-components";

/** A lens with a tensor in it. */
export const icon = new LabIcon({
  name: "tensorglass:lens",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g class="jp-icon3 jp-icon-selectable" fill="#616161">
      <path fill-rule="evenodd" d="M10 1a9 9 0 1 0 0 18 9 9 0 0 0 0-18zm0 2a7 7 0 1 1 0 14 7 7 0 0 1 0-14z"/>
      <path d="m15 17 2-2 6 6-2 2zM6 6h3.4v3.4H6zm4.6 0H14v3.4h-3.4zM6 10.6h3.4V14H6zm4.6 0H14V14h-3.4z"/>
    </g></svg>`,
});

/** Make an element. Strings among its children are text, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function button(className: string, onClick: () => unknown, ...children: (Node | string)[]) {
  const made = element("button", className, ...children);
  made.onclick = onClick;
  return made;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** What a tab shows when it has no workbench to show. */
export function notice(heading: string, ...details: (Node | string)[]): HTMLElement {
  const made = element("div", "tgl-notice", element("h2", "", heading), ...details);
  made.role = "status";
  return made;
}
