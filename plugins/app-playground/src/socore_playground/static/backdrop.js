// Draws an editor's marked text, with one element for each line.

import { element, fill } from "./dom.js";

/** Cut the text at line ends, and wherever a mark begins or ends. A piece is `{text, covering}`. */
export function linesOf(text, marks) {
  const cuts = [...new Set([text.length, ...marks.flatMap(({ start, end }) => [start, end])])];
  const waiting = marks.toSorted((one, other) => other.start - one.start);
  const lines = [[]];
  let covering = [];
  let from = 0;
  for (const cut of cuts.sort((one, other) => one - other)) {
    while (waiting.at(-1)?.start <= from) covering.push(waiting.pop());
    covering = covering.filter(({ end }) => end > from);
    for (const [index, part] of text.slice(from, cut).split("\n").entries()) {
      if (index) lines.push([]);
      if (part) lines.at(-1).push({ text: part, covering: [...covering] });
    }
    from = cut;
  }
  return lines;
}

export class Backdrop {
  /** `{look, row}` for each line. Lines with the same look are drawn alike. */
  #drawn = [];

  constructor(box) {
    this.box = box;
  }

  /** Return the spans of each line. The first and last lines are kept if unchanged, so typing stays quick. */
  draw(lines) {
    const old = this.#drawn;
    const looks = lines.map((pieces) => pieces.map((piece) => `${classOf(piece)}\n${piece.text}`).join("\n"));
    const most = Math.min(old.length, lines.length);
    let head = 0;
    let tail = 0;
    while (head < most && old[head].look === looks[head]) head++;
    while (head + tail < most && old.at(-1 - tail).look === looks.at(-1 - tail)) tail++;

    const last = old.slice(old.length - tail);
    const fresh = lines
      .slice(head, lines.length - tail)
      .map((pieces, index) => ({ look: looks[head + index], row: fill(element("div"), pieces.map(span)) }));
    for (const { row } of old.slice(head, old.length - tail)) row.remove();
    for (const { row } of fresh) this.box.insertBefore(row, last[0]?.row ?? null);
    this.#drawn = [...old.slice(0, head), ...fresh, ...last];
    return this.#drawn.map(({ row }) => row.children);
  }
}

const classOf = ({ covering }) => covering.map((mark) => mark.className).join(" ");

const span = (piece) => element("span", { className: classOf(piece) }, piece.text);
