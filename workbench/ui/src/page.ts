// The current step: its toolbar, its code and its notes.

import { checkbox, element } from "./dom";
import { openFolds } from "./folds";
import { type Model, follow, move, update, visibleSteps } from "./state";

const TWO_COLUMN_PIXELS = 600;

export function pageView(model: Model): HTMLElement {
  const sides = element("div", "tg-sides");
  const code = element("div", "tg-code");
  const notes = element("div", "tg-notes");
  const view = element("div", "tg-page");
  code.tabIndex = notes.tabIndex = 0;
  view.append(toolbar(model, inlineOption(view)), sides, code, notes);

  follow(model, ["_page"], () => {
    const page = model.get("_page");
    if (!page) return;
    // Were the focus to vanish with the old page, the arrow keys would go to the notebook.
    if (code.contains(document.activeElement) || notes.contains(document.activeElement)) {
      code.focus({ preventScroll: true });
    }
    sides.replaceChildren(...page.sides.map((label) => element("span", "", label)));
    code.innerHTML = page.code;
    notes.innerHTML = page.notes;
    code.scrollTop = notes.scrollTop = 0;
  });
  // The kernel may be busy with a cell. Until it answers, the old page is marked as such.
  follow(model, ["step", "function", "_page"], () => {
    const wanted = `${String(model.get("step"))}/${model.get("function") ?? ""}`;
    view.ariaBusy = String(model.get("_page")?.id !== wanted);
  });
  openFolds(model, code);
  openFolds(model, notes);
  return view;
}

/** One column or two. Until the reader chooses, the width decides. */
function inlineOption(view: HTMLElement): HTMLElement {
  const setInline = (isInline: boolean) => {
    input.checked = view.classList.toggle("tg-inline", isInline);
  };
  const byWidth = new ResizeObserver(() => setInline(view.clientWidth < TWO_COLUMN_PIXELS));
  const { input, label } = checkbox("Inline", (checked) => {
    byWidth.disconnect();
    setInline(checked);
  });
  label.title = "Show each changed line under the one that it replaces";
  byWidth.observe(view);
  return label;
}

function toolbar(model: Model, ...options: HTMLElement[]): HTMLElement {
  const previous = stepButton(model, "‹", "Previous step", -1);
  const next = stepButton(model, "›", "Next step", 1);
  const title = element("b", "");
  const summary = element("span", "");
  const heading = element("div", "tg-title", title, summary);
  heading.ariaLive = "polite";
  const chooser = element("select", "");
  chooser.ariaLabel = "Function";
  chooser.onchange = () => update(model, "function", chooser.value || null);

  follow(model, ["_page"], () => {
    const page = model.get("_page");
    if (!page) return;
    title.textContent = page.title;
    summary.textContent = page.summary;
    const chosen = model.get("function");
    chooser.replaceChildren(
      ...page.choices.map(([name, label]) => new Option(label, name, false, name === chosen)),
    );
  });
  follow(model, ["step", "hide_unchanged"], () => {
    const steps = visibleSteps(model);
    // Not `disabled`, which would take the keyboard's focus away.
    previous.ariaDisabled = String(model.get("step") === steps.at(0));
    next.ariaDisabled = String(model.get("step") === steps.at(-1));
  });
  return element("div", "tg-toolbar", previous, next, heading, chooser, ...options);
}

function stepButton(model: Model, text: string, label: string, distance: number): HTMLElement {
  const button = element("button", "tg-step", text);
  button.ariaLabel = button.title = label;
  button.onclick = () => move(model, distance);
  return button;
}
