// Ties each quoted value to its place in the source. Pointing at either shows the other.

import { reveal } from "./dom.js";
import { advance } from "./offsets.js";

const HUES = 6;

export class Quotes {
  /** The editor's marks. Each also has the `row` of its value. */
  #marks = [];
  #text = null;

  /** `box` is what scrolls the rows. */
  constructor(editor, box) {
    this.editor = editor;
    this.box = box;
    const { area } = editor;
    const atCaret = () => this.#fromSource(editor.marksAtCaret());
    area.addEventListener("pointermove", (event) => this.#fromSource(editor.marksAtPointer(event)));
    area.addEventListener("keyup", atCaret);
    area.addEventListener("click", atCaret);
    area.addEventListener("pointerleave", () => this.#activate([]));
    area.addEventListener("blur", () => this.#activate([]));
  }

  /** `rows` are those of `fields`, whose offsets lead into `text`. */
  show(text, fields, rows) {
    this.#text = text;
    const quoted = fields.flatMap(({ source }, index) => (source ? [{ source, row: rows[index] }] : []));
    this.#marks = quoted.map(({ source, row }, index) => {
      const start = advance(text, source.start);
      const end = advance(text, source.end - source.start, start);
      return this.#tie({ start, end, className: `quote hue-${index % HUES}`, row });
    });
    this.refresh();
  }

  /** Offsets hold only for the text that was sent, so the source has marks only while it is that text. */
  refresh() {
    this.editor.mark(this.#current() ? this.#marks : []);
  }

  #current() {
    return this.editor.text === this.#text;
  }

  #tie(mark) {
    const { row } = mark;
    const enter = () => {
      this.#activate([mark]);
      this.editor.reveal(mark);
    };
    const select = () => this.#current() && this.editor.select(mark);
    const value = row.querySelector(".value");
    value.className += ` ${mark.className}`;
    Object.assign(value, { tabIndex: 0, role: "button", title: "Select it in the source" });
    value.addEventListener("focus", enter);
    value.addEventListener("blur", () => this.#activate([]));
    value.addEventListener("click", select);
    value.addEventListener("keydown", (event) => {
      if (!["Enter", " "].includes(event.key) || event.ctrlKey || event.metaKey) return;
      event.preventDefault(); // The key would replace the selection.
      select();
    });
    row.addEventListener("pointerenter", enter);
    row.addEventListener("pointerleave", () => this.#activate([]));
    return mark;
  }

  #fromSource(marks) {
    this.#activate(marks);
    if (marks.length) reveal(marks[0].row, this.box);
  }

  #activate(marks) {
    this.editor.emphasise(marks);
    for (const mark of this.#marks) mark.row.classList.toggle("active", marks.includes(mark));
  }
}
