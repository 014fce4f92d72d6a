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

export function checkbox(text: string, onChange: (checked: boolean) => void) {
  const input = element("input", "");
  input.type = "checkbox";
  input.onchange = () => onChange(input.checked);
  return { input, label: element("label", "tg-option", input, text) };
}

export function button(text: string, title: string, onClick: () => void): HTMLButtonElement {
  const made = element("button", "tg-button", text);
  made.title = title;
  made.onclick = onClick;
  return made;
}

export function chooser(label: string, onChange: (value: string) => void): HTMLSelectElement {
  const made = element("select", "");
  made.ariaLabel = made.title = label;
  made.onchange = () => onChange(made.value);
  return made;
}

export function searchBox(label: string, onInput: (text: string) => void): HTMLInputElement {
  const made = element("input", "tg-search");
  made.type = "search";
  made.ariaLabel = made.placeholder = label;
  made.oninput = () => onInput(made.value.trim());
  return made;
}

/** Make an element selectable. */
export function linked<E extends HTMLElement | SVGElement>(el: E, origins: number[], node = ""): E {
  el.dataset.origins = origins.join(" ");
  if (node) el.dataset.node = node;
  return el;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** `const newest = newestOnly()`. Then `await newest(promise)` never returns once overtaken. */
export function newestOnly() {
  let latest: unknown;
  return <T>(promise: Promise<T>) =>
    new Promise<T>((resolve) => {
      latest = promise;
      const settle = () => {
        if (latest === promise) resolve(promise);
      };
      promise.then(settle, settle);
    });
}

/** Scroll within the workbench alone: `scrollIntoView` would move the notebook too. */
export function reveal(target: Element, block: "nearest" | "center" = "center"): void {
  for (let box = target.parentElement; box && !box.matches(".tg-pane"); box = box.parentElement) {
    if (box.scrollHeight <= box.clientHeight) continue;
    if (!/auto|scroll/.test(getComputedStyle(box).overflowY)) continue;
    const [inner, outer] = [target.getBoundingClientRect(), box.getBoundingClientRect()];
    const above = inner.top - outer.top - (parseFloat(getComputedStyle(box).scrollPaddingTop) || 0);
    const below = inner.bottom - outer.top - box.clientHeight;
    if (above >= 0 && below <= 0) continue;
    if (block === "center") box.scrollTop += above - box.clientHeight / 3;
    else box.scrollTop += above < 0 ? above : Math.min(above, below);
  }
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export function download(name: string, type: string, content: string): void {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(element("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Options that are already there are left alone, and so is the user's choice among them. */
export function fill(select: HTMLSelectElement, options: [string, string][], initial: string): void {
  const present = [...select.options].map(({ value, text }) => [value, text]);
  if (String(options) === String(present)) return;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = initial;
}
