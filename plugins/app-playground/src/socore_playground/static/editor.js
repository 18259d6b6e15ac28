// A text area whose text can be marked. The text is drawn by a backdrop of the same shape behind it, so
// typing, selection, undo and screen readers are all the browser's own.

import { element, fill, reveal } from "./dom.js";

export class Editor {
  #marks = [];
  /** Each drawn span that is marked, with the marks that cover it. */
  #spans = new Map();
  /** Given the text, it returns marks that only colour it. */
  colours = () => [];

  constructor(area) {
    this.area = area;
    this.box = area.parentElement;
    area.addEventListener("input", () => this.mark([]));
  }

  get text() {
    return this.area.value;
  }

  set text(text) {
    this.area.value = text;
    this.mark([]);
  }

  /** A mark is `{start, end, className}` and whatever else its owner needs. Marks may overlap. */
  mark(marks) {
    this.#marks = marks;
    this.#spans.clear();
    const given = new Set(marks);
    const lines = [element("div")];
    for (const { text, covering } of pieces(this.text, [...this.colours(this.text), ...marks])) {
      const own = covering.filter((mark) => given.has(mark));
      const className = covering.map((mark) => mark.className).join(" ");
      text.split("\n").forEach((part, index) => {
        if (index) lines.push(element("div"));
        if (!part) return;
        const span = element("span", { className }, part);
        if (own.length) this.#spans.set(span, own);
        lines.at(-1).append(span);
      });
    }
    fill(this.area.previousElementSibling, lines);
  }

  marksAtPointer({ clientX: x, clientY: y }) {
    const holds = (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
    return [...this.#spans].find(([span]) => [...span.getClientRects()].some(holds))?.[1] ?? [];
  }

  marksAtCaret() {
    const { selectionStart, selectionEnd } = this.area;
    return this.#marks.filter(({ start, end }) => start <= selectionStart && selectionEnd <= end);
  }

  /** Make these marks stand out, and no others. */
  emphasise(marks) {
    for (const [span, own] of this.#spans) {
      span.classList.toggle("active", own.some((mark) => marks.includes(mark)));
    }
  }

  reveal(mark) {
    const found = [...this.#spans].find(([, own]) => own.includes(mark));
    if (found) reveal(found[0], this.box);
  }

  select(mark) {
    this.area.setSelectionRange(mark.start, mark.end);
    this.area.focus({ preventScroll: true });
    this.box.scrollIntoView({ block: "nearest" });
    this.reveal(mark);
  }
}

/** Cut the text wherever a mark begins or ends. */
function* pieces(text, marks) {
  const cuts = [...new Set([text.length, ...marks.flatMap(({ start, end }) => [start, end])])];
  const waiting = marks.toSorted((one, other) => other.start - one.start);
  let covering = [];
  let from = 0;
  for (const cut of cuts.sort((one, other) => one - other)) {
    while (waiting.at(-1)?.start <= from) covering.push(waiting.pop());
    covering = covering.filter(({ end }) => end > from);
    yield { text: text.slice(from, cut), covering };
    from = cut;
  }
}
