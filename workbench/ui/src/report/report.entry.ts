// Starts the exported HTML file. Python's half is workbench/python/views/report.

import { messageOf } from "../dom";
import type { Opening, mountWorkbench } from "../frame";

interface Packed {
  opening: unknown;
  answers: unknown[];
  assets: Record<string, string>;
}

/** Put the entries of the table in the place of the references to them, such as "@12". */
function resolve(value: unknown, table: unknown[]): unknown {
  if (typeof value === "string") return value.startsWith("@") ? table[+value.slice(1)] : value;
  if (Array.isArray(value)) return value.map((item) => resolve(item, table));
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([k, item]) => [k, resolve(item, table)]));
}

async function unpack(base64: string): Promise<Opening> {
  const compressed = await (await fetch(`data:application/gzip;base64,${base64}`)).blob();
  const text = compressed.stream().pipeThrough(new DecompressionStream("gzip"));
  const [entries, packed] = (await new Response(text).json()) as [unknown[], Packed];
  const table: unknown[] = [];
  for (const entry of entries) table.push(typeof entry === "string" ? entry : resolve(entry, table));
  return {
    ...(resolve(packed.opening, table) as Opening),
    answers: resolve(packed.answers, table) as Opening["answers"],
    assets: packed.assets,
  };
}

async function start(el: HTMLElement): Promise<void> {
  const opening = await unpack(document.getElementById("packed")?.textContent ?? "");
  const code = new Blob([opening.assets["frame.js"] ?? ""], { type: "text/javascript" });
  const frame = (await import(URL.createObjectURL(code))) as {
    mountWorkbench: typeof mountWorkbench;
  };
  el.replaceChildren();
  // If something was measured, the report opens on that.
  const first = opening.branches[0]?.measurements ? ["profile"] : [];
  const views = [...new Set([...first, ...opening.views.map(({ name }) => name)])];
  frame.mountWorkbench(el, null, { fill: true, opening, views });
}

const main = document.querySelector("main") ?? document.body;
start(main).catch((error: unknown) => {
  main.textContent = `This report is damaged, or the browser is too old: ${messageOf(error)}`;
});
