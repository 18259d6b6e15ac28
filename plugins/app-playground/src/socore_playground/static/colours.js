// Syntax colours for JSON. They go by tokens, so a mistake does not spoil the rest of the text.

const LONGEST = 50_000; // Past this, colouring would slow typing down.
const TOKEN = /("(?:[^"\\\n]|\\.)*")(\s*:)?|-?\d[\d.eE+-]*|\b(?:true|false|null)\b/g;

export function jsonColours(text) {
  if (text.length > LONGEST) return [];
  return [...text.matchAll(TOKEN)].map((found) => {
    const [whole, string, colon] = found;
    const className = colon ? "key" : string ? "string" : "scalar";
    return { start: found.index, end: found.index + (string ?? whole).length, className };
  });
}
