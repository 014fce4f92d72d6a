// Measured time in the margin, once the branch has a profile.

import { newestOnly } from "../../dom";
import type { Host } from "../../host";

/** By a line's node key, or by the name of a function. */
type Times = Record<string, [text: string, share: number] | undefined>;

export function followTimes(code: HTMLElement, host: Host): () => void {
  let times: Times = {};
  const annotate = () => {
    const lines = Object.entries(times).filter(([key]) => key.includes("/"));
    const shares = lines.map(([, each]) => each?.[1] ?? 0);
    const largest = shares.reduce((a, b) => Math.max(a, b), 0);
    code.classList.toggle("tg-timed", shares.length > 0);
    for (const el of code.querySelectorAll<HTMLElement>(".tg-after, .tg-function")) {
      const isLine = el.matches(".tg-after");
      const key = isLine ? el.dataset.node?.split(" ")[0] : el.firstChild?.textContent;
      const [text, share = 0] = (key && Object.hasOwn(times, key) ? times[key] : undefined) ?? [];
      el.dataset.time = text ?? "";
      el.style.setProperty("--tg-share", `${((100 * share) / (largest || 1)).toFixed()}%`);
    }
  };
  // Lines are drawn as they come into sight.
  const watcher = new MutationObserver(annotate);
  const newest = newestOnly();
  host.follow(["branch", "step", "branches"], async () => {
    const { branch, step } = host.state;
    if (!host.branches[branch]?.measurements) return;
    times = await newest(host.ask<Times>("margin", { branch, step }, "profile"));
    watcher.observe(code, { childList: true, subtree: true });
    annotate();
  });
  return () => watcher.disconnect();
}
