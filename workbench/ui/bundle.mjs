// Builds the front end into ../python/static: all of it, or the parts named on the command line.
//
//   src/frame.ts               frame.js
//   src/views/NAME/index.ts    views/NAME.js
//   src/**/NAME.entry.ts       NAME.js, for a widget or a page
//   src/NAME-worker.ts         NAME-worker.js, a classic script, which starts from a file too
//
// Each part is one ES module that carries its own style sheet.

import { mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

const HERE = dirname(fileURLToPath(import.meta.url));

function outputOf(path) {
  if (path === "frame.ts") return "frame";
  if (path.endsWith("-worker.ts")) return basename(path, ".ts");
  if (path.endsWith(".entry.ts")) return basename(path, ".entry.ts");
  return /^(views\/\w+)\/index\.ts$/.exec(path.replaceAll("\\", "/"))?.[1];
}

/** Code that adds a style sheet to the page, or replaces the one from an earlier load. */
function styling(name, css) {
  const id = JSON.stringify(`tg-style-${name}`);
  const made = `Object.assign(document.createElement("style"),{id:${id}})`;
  // Shared styles go first, so that a view's own can override them.
  const side = css.includes("--tg-paper:") ? "afterbegin" : "beforeend";
  const added = `document.head.insertAdjacentElement("${side}",${made})`;
  return `(document.getElementById(${id})??${added}).textContent=${JSON.stringify(css)};\n`;
}

async function bundle(source, name) {
  const outfile = join(HERE, "../python/static", `${name}.js`);
  const { outputFiles } = await build({
    entryPoints: [join(HERE, "src", source)],
    outfile,
    bundle: true,
    format: name.endsWith("-worker") ? "iife" : "esm",
    minify: true,
    write: false,
    logLevel: "warning",
  });
  const [script, css] = [".js", ".css"].map((end) => outputFiles.find((f) => f.path.endsWith(end)));
  mkdirSync(dirname(outfile), { recursive: true });
  // A running kernel may read the file at any moment.
  const draft = `${outfile}.${process.pid}`;
  writeFileSync(draft, (css ? styling(name, css.text) : "") + script.text);
  renameSync(draft, outfile);
}

const wanted = process.argv.slice(2);
const parts = readdirSync(join(HERE, "src"), { recursive: true })
  .map((source) => [source, outputOf(source)])
  .filter(([, name]) => name && (!wanted.length || wanted.includes(basename(name))));
const unknown = wanted.filter((each) => !parts.some(([, name]) => basename(name) === each));
if (unknown.length) throw new Error(`There is no part called ${unknown.join(" or ")}.`);
await Promise.all(parts.map(([source, name]) => bundle(source, name)));
