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
