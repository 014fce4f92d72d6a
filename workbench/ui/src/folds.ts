// A fold is a button that stands for HTML which the kernel has not sent yet.

import { type Model, type Unfolded, follow } from "./state";

/** Ask for each fold in a scrolling pane when it is pressed, or as it comes into sight. */
export function openFolds(model: Model, pane: HTMLElement): void {
  const request = (target: EventTarget | null) => {
    const key = target instanceof HTMLElement ? target.dataset.fold : undefined;
    if (key !== undefined) model.send({ page: model.get("_page")?.id, key });
  };
  const lookout = new IntersectionObserver(
    (sightings) => {
      for (const { target, isIntersecting } of sightings) if (isIntersecting) request(target);
    },
    { root: pane, rootMargin: "200px" },
  );
  const watch = () => {
    lookout.disconnect();
    for (const fold of pane.querySelectorAll(".tg-on-sight")) lookout.observe(fold);
  };

  pane.onclick = ({ target }) => request(target);
  follow(model, ["_page"], watch);
  model.on("msg:custom", ({ page, key, html }: Unfolded) => {
    const fold = pane.querySelector(`[data-fold="${CSS.escape(key)}"]`);
    if (!fold || page !== model.get("_page")?.id) return;
    if (fold === document.activeElement) pane.focus({ preventScroll: true });
    fold.outerHTML = html;
    watch();
  });
}
