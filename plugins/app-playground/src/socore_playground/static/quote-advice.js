// A schema with quotes needs a text. With an image or with no text, the page offers to turn them off.

import { byId } from "./dom.js";
import { readJson } from "./json-reader.js";

export function showQuoteAdvice({ kind, constraints, text, images, isTask }, takesImages) {
  const lacksText = !isTask && ((takesImages && images.length > 0) || !text.trim());
  byId("quote-advice").hidden = !(kind === "json" && lacksText && quoteKeywords(constraints.json).length);
}

/** Set each `x-quote` to false, and leave the rest of the schema as it was typed. */
export function withoutQuotes(schema) {
  const replace = (text, { start, end }) => `${text.slice(0, start)}false${text.slice(end)}`;
  return quoteKeywords(schema).reduceRight(replace, schema);
}

function quoteKeywords(schema) {
  const { nodes, error } = readJson(schema);
  return error ? [] : nodes.filter(({ key, text }) => key === "x-quote" && ["true", "shared"].includes(text));
}
