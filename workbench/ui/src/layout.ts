// Lays out DOT away from the page's thread, so that a slow layout freezes nothing and can be ended.
import type { Reply } from "./layout-worker";

interface Assets {
  asset(name: string): Promise<string>;
}

const TIMEOUT_SECONDS = 15;
const REMEMBERED = 40;
// Starting a worker costs more than most layouts do, so an unwanted one gets this long to finish.
const GRACE_MILLISECONDS = 300;

const finished = new Map<string, string>(); // from DOT to SVG, oldest first
let script: Promise<string> | undefined;
let spare: Worker | undefined;
let queue: Promise<unknown> = Promise.resolve();

/** The drawing of `dot`. Rejects if `signal` aborts, if Graphviz fails, or if it takes too long. */
export async function layOut(
  host: Assets,
  dot: string,
  signal?: AbortSignal,
): Promise<SVGSVGElement> {
  const text = finished.get(dot) ?? (await run(await scriptAddress(host), dot, signal));
  signal?.throwIfAborted();
  const parsed = new DOMParser().parseFromString(text, "text/html").querySelector("svg");
  if (!parsed) throw new Error("Graphviz drew nothing.");
  return document.adoptNode(parsed);
}

/** Fetch and start Graphviz now, while the first graph is still being asked for. */
export function warmUp(host: Assets): void {
  // The layout that follows will report a failure.
  layOut(host, "digraph { a -> b }").catch(() => undefined);
}

function scriptAddress(host: Assets): Promise<string> {
  script ??= host.asset("layout-worker.js").then(
    (code) => URL.createObjectURL(new Blob([code], { type: "text/javascript" })),
    (error: unknown) => {
      script = undefined;
      throw error;
    },
  );
  return script;
}

function run(address: string, dot: string, signal?: AbortSignal): Promise<string> {
  const turn = queue.then(() => runNow(address, dot, signal));
  queue = turn.catch(() => undefined);
  return turn;
}

function runNow(address: string, dot: string, signal?: AbortSignal): Promise<string> {
  signal?.throwIfAborted();
  const worker = spare ?? new Worker(address);
  spare = undefined;
  return new Promise((resolve, reject) => {
    const onAbort = () => {
      clearTimeout(timer);
      timer = setTimeout(() => fail("The layout was cancelled."), GRACE_MILLISECONDS);
    };
    const stopWaiting = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", onAbort);
    };
    const fail = (message: string) => {
      stopWaiting();
      worker.terminate();
      reject(new Error(message));
    };
    const tooSlow = `The layout took over ${String(TIMEOUT_SECONDS)} seconds, and was stopped.`;
    let timer = setTimeout(() => fail(tooSlow), TIMEOUT_SECONDS * 1000);
    signal?.addEventListener("abort", onAbort);
    worker.onerror = () => fail("Graphviz could not start in this browser.");
    worker.onmessage = ({ data }: MessageEvent<Reply>) => {
      if ("error" in data) {
        fail(`Graphviz cannot lay out this graph: ${data.error}`);
        return;
      }
      stopWaiting();
      spare = worker;
      remember(dot, data.svg);
      resolve(data.svg);
    };
    worker.postMessage(dot);
  });
}

function remember(dot: string, svg: string): void {
  finished.set(dot, svg);
  const [oldest] = finished.keys();
  if (oldest !== undefined && finished.size > REMEMBERED) finished.delete(oldest);
}
