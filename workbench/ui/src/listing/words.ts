// One line of code: its colours, and the words in which it differs from another.

import { element } from "../dom";

export type Language = "ir" | "llvm";

const WORD = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d[\d.]*(?:e[-+]?\d+)?|[%@][\w.]+|\w+|\s+|./gu;
const COMPARISONS = 40_000; // the most pairs of words that are compared for one line

const STYLES: Record<Language, [RegExp, string][]> = {
  ir: [
    [/^(def|return|for|in|if|elif|else|and|or|not|pass|True|False|call|ret|@\w+)$/, "tg-keyword"],
    [/^([fiu]\d+|bool|index|Out)$/, "tg-type"],
  ],
  llvm: [
    [/^(i\d+|float|double|ptr|void|label)$/, "tg-type"],
    [/^@/, "tg-call"],
    [/^[a-z]{2,}$/, "tg-keyword"],
  ],
};

export function splitWords(text: string): string[] {
  return text.match(WORD) ?? [];
}

/** The words at the `marked` positions are wrapped in <mark>. */
export function colour(words: string[], language: Language, marked = new Set<number>()): Node {
  const line = document.createDocumentFragment();
  const comment = words.indexOf(language === "ir" ? "#" : ";");
  let parent: ParentNode = line;
  for (const [index, word] of words.entries()) {
    if (!marked.has(index)) parent = line;
    else if (parent === line) parent = line.appendChild(element("mark", ""));
    const isComment = comment >= 0 && index >= comment;
    const style = isComment ? "tg-comment" : styleOf(word, words[index + 1], language);
    if (style) parent.append(element("span", style, word));
    else if (parent.lastChild instanceof Text) parent.lastChild.appendData(word);
    else parent.append(word);
  }
  return line;
}

function styleOf(word: string, next: string | undefined, language: Language): string {
  if (/^\d/.test(word)) return "tg-number";
  if (/^["']./.test(word)) return "tg-string";
  const style = STYLES[language].find(([pattern]) => pattern.test(word))?.[1];
  return style ?? (next === "(" && /^\w/.test(word) ? "tg-call" : "");
}

/** The positions of the words that differ. Unrelated lines have none worth pointing at. */
export function changedWords(left: string[], right: string[]): [Set<number>, Set<number>] {
  const removed = new Set(left.keys());
  const added = new Set(right.keys());
  let shared = 0;
  for (const [i, j] of commonWords(left, right)) {
    removed.delete(i);
    added.delete(j);
    shared += left[i]?.length ?? 0;
  }
  const shorter = Math.min(left.join("").length, right.join("").length);
  return 2 * shared < shorter ? [new Set(), new Set()] : [removed, added];
}

/** The longest common subsequence, by dynamic programming. */
function* commonWords(left: string[], right: string[]): Generator<[number, number]> {
  let start = 0;
  let [leftEnd, rightEnd] = [left.length, right.length];
  for (; start < Math.min(leftEnd, rightEnd) && left[start] === right[start]; start++) {
    yield [start, start];
  }
  while (start < Math.min(leftEnd, rightEnd) && left[leftEnd - 1] === right[rightEnd - 1]) {
    yield [--leftEnd, --rightEnd];
  }
  const width = rightEnd - start + 1;
  if ((leftEnd - start) * width > COMPARISONS) return;
  const lengths = new Uint16Array((leftEnd - start + 1) * width);
  const at = (i: number, j: number) => lengths[(i - start) * width + j - start] ?? 0;
  for (let i = leftEnd - 1; i >= start; i--) {
    for (let j = rightEnd - 1; j >= start; j--) {
      const longest = left[i] === right[j] ? at(i + 1, j + 1) + 1 : 0;
      lengths[(i - start) * width + j - start] = Math.max(longest, at(i + 1, j), at(i, j + 1));
    }
  }
  for (let i = start, j = start; i < leftEnd && j < rightEnd;) {
    if (left[i] === right[j]) yield [i++, j++];
    else if (at(i + 1, j) >= at(i, j + 1)) i++;
    else j++;
  }
}
