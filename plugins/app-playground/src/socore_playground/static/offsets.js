// The server counts in code points, and JavaScript in UTF-16 units.

/** Return the index in `text` that lies `count` code points after the index `from`. */
export function advance(text, count, from = 0) {
  let index = from;
  for (let left = count; left > 0 && index < text.length; left--) {
    index += text.codePointAt(index) > 0xffff ? 2 : 1;
  }
  return index;
}

/** Lines and columns count from 1. */
export function indexAt(text, line, column) {
  let start = 0;
  for (let left = line - 1; left > 0; left--) start = text.indexOf("\n", start) + 1;
  return advance(text, column - 1, start);
}

export const lineAt = (text, index) => text.slice(0, index).split("\n").length;
