// A text area whose text can be marked. The text is drawn by a backdrop of the same shape behind it, so
// typing, selection, undo and screen readers are all the browser's own.

import { Backdrop, linesOf } from "./backdrop.js";
import { reveal } from "./dom.js";

export class Editor {
  #backdrop;
  #marks = [];
  /** Each drawn span that is marked, with the marks that cover it. */
  #spans = new Map();
  /** Given the text, it returns marks that only colour it. */
  colours = () => [];

  constructor(area) {
    this.area = area;
    this.box = area.parentElement;
    this.#backdrop = new Backdrop(area.previousElementSibling);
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
    this.emphasise([]);
    this.#marks = marks;
    this.#spans.clear();
    const given = new Set(marks);
    const lines = linesOf(this.text, [...this.colours(this.text), ...marks]);
    this.#backdrop.draw(lines).forEach((spans, line) => {
      lines[line].forEach(({ covering }, index) => {
        const own = covering.filter((mark) => given.has(mark));
        if (own.length) this.#spans.set(spans[index], own);
      });
    });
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
