// One GPU kernel: its use of the limits, its buffers, and which thread touches which element.

import { button, element, linked, newestOnly } from "../../dom";
import type { Host } from "../../host";
import { type Choice, kernelChoosers } from "../loops/kernels";
import type { Accesses, Resources, Touches } from "./answers";
import { TouchGrid } from "./touches";
import "./gpu.css";

export default function mount(el: HTMLElement, host: Host): void {
  const [newest, newestGrid] = [newestOnly(), newestOnly()];
  const grid = new TouchGrid();
  const resources = element("div", "tg-gpu-resources");
  const faults = element("div", "tg-error");
  const accesses = element("div", "tg-rows tg-gpu-accesses");
  const method = element("span", "tg-muted");
  const empty = element("p", "tg-empty");
  const lower = element("div", "tg-gpu-lower", accesses, grid.el);
  accesses.tabIndex = 0;
  accesses.ariaLabel = "Accesses. Up and Down move, and Enter selects.";

  async function show(choice: Choice | string): Promise<void> {
    empty.textContent = typeof choice === "string" ? choice : "";
    method.textContent = "";
    for (const part of [resources, faults, accesses]) part.replaceChildren();
    lower.hidden = save.hidden = true;
    if (typeof choice === "string") return newest(Promise.resolve());
    const place = { branch: choice.branch, kernel: choice.kernel };
    resources.append(...drawResources(await newest(host.ask<Resources>("resources", place))));
    const watched = await newest(host.ask<Accesses>("accesses", place));
    method.textContent = `${watched.method} ${watched.faults.length ? "" : "No faults."}`;
    faults.append(...watched.faults.map((f) => linked(element("div", "", f.text), f.origins, f.node)));
    const rows = watched.accesses.map(({ scope, text, width, cost, efficiency, origins, node }) => {
      const code = element("code", "", width > 1 ? `${String(width)} wide: ${text}` : text);
      code.title = code.textContent;
      const verdict = element("span", efficiency < 1 ? "tg-costly" : "", cost);
      return linked(row(scope, code, verdict), origins, node);
    });
    const choose = async (access: number) => {
      rows.forEach((each, at) => (each.ariaCurrent = String(at === access)));
      grid.show(await newestGrid(host.ask<Touches>("touches", { ...place, access })));
    };
    rows.forEach((each, at) => {
      each.onclick = () => host.attempt(() => choose(at));
      each.onkeydown = ({ key }) => {
        if (key === "Enter") each.click();
      };
    });
    accesses.append(table(["Memory", "Access", "A request costs"], rows));
    lower.hidden = save.hidden = rows.length === 0;
    if (rows.length) await choose(0);
  }

  const [kernels = ""] = kernelChoosers(host, show);
  const save = button("Save as text", "", () => {
    const parts = [resources, method, faults, accesses].map((part) => part.innerText);
    host.download("gpu-kernel.txt", "text/plain", parts.join("\n\n"));
  });
  const toolbar = element("div", "tg-toolbar", kernels, method, element("span", "tg-spacer"), save);
  el.append(toolbar, empty, faults, resources, lower);
}

function drawResources({ arch, launches, buffers }: Resources): HTMLElement[] {
  const limits = launches.flatMap(({ grid, block, limits }) => [
    row(element("b", "", `${grid} blocks of ${block} threads`), "", ""),
    ...limits.map(([what, used, limit]) => {
      const meter = Object.assign(element("meter", ""), { max: limit, value: used, ariaLabel: what });
      return row(what, meter, `${used.toLocaleString()} of ${limit.toLocaleString()}`);
    }),
  ]);
  const scopes = buffers.map((cells) => row(...cells));
  return [
    table([`Limits of ${arch}`, "", "Used"], limits),
    table(["Scope", "Owner", "Buffer", "Type", "Bytes"], scopes),
  ].map((each) => element("div", "", each));
}

function row(...cells: (Node | string)[]): HTMLElement {
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

function table(headings: string[], rows: HTMLElement[]): HTMLElement {
  const head = element("tr", "", ...headings.map((heading) => element("th", "", heading)));
  return element("table", "tg-table", element("thead", "", head), element("tbody", "", ...rows));
}
