// A code editor for the IR, whose text form is Python.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import { HighlightStyle, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { EditorState, type Text } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

export interface Problem {
  message: string;
  /** The line, from 1, and the columns of its start and end, from 0. */
  span: [number, number, number] | null;
}

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, class: "tg-keyword" },
  { tag: tags.function(tags.variableName), class: "tg-call" },
  { tag: [tags.number, tags.bool], class: "tg-number" },
  { tag: tags.string, class: "tg-string" },
  { tag: tags.comment, class: "tg-comment" },
]);

export class Editor {
  readonly view = new EditorView();

  constructor(
    private readonly onChange: () => void,
    private readonly onApply: () => void,
  ) {
    this.view.dom.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take the keys
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  /** A text with its own cursor and its own history. */
  newState(text: string): EditorState {
    const apply = { key: "Mod-Enter", run: () => (this.onApply(), true), stopPropagation: true };
    return EditorState.create({
      doc: text,
      extensions: [
        lineNumbers(),
        history(),
        EditorView.lineWrapping,
        pythonLanguage,
        indentUnit.of("    "),
        syntaxHighlighting(COLOURS),
        keymap.of([apply, ...defaultKeymap, ...historyKeymap]),
        EditorView.contentAttributes.of({ "aria-label": "IR text" }),
        EditorView.updateListener.of((update) => {
          if (update.docChanged) this.onChange();
        }),
      ],
    });
  }

  replace(text: string): void {
    this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert: text } });
  }

  underline(problems: Problem[]): void {
    const { state } = this.view;
    const marks = problems.flatMap(({ message, span }) =>
      span ? { ...rangeOf(state.doc, span), message, severity: "error" as const } : [],
    );
    this.view.dispatch(setDiagnostics(state, marks));
  }

  goTo(span: NonNullable<Problem["span"]>): void {
    const { from, to } = rangeOf(this.view.state.doc, span);
    this.view.dispatch({ selection: { anchor: from, head: to }, scrollIntoView: true });
    this.view.focus();
  }
}

/** Python counts characters, and the editor counts UTF-16 units. */
function rangeOf(doc: Text, [number, start, end]: [number, number, number]) {
  const line = doc.line(Math.min(number, doc.lines));
  const offset = (column: number) =>
    line.from + Array.from(line.text).slice(0, column).join("").length;
  return { from: offset(start), to: end > start ? offset(end) : line.to };
}
