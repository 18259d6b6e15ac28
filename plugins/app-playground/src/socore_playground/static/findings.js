// Turns the check route's report into findings: `{kind, keyword, message, start, end}`. The kind is
// "error", a remark's kind or a keyword's tier. One that has no place in the text has no `start`.

import { nearest, readJson } from "./json-reader.js";
import { advance, indexAt } from "./offsets.js";

const KINDS = ["error", "ignored", "advice", "lenient", "checked", "rewritten", "enforced"];

/** The findings that matter most come first. */
export function findingsOf(report, kind, text) {
  const root = kind === "json" ? readJson(text).root : null;
  const at = (pointer) => (root && typeof pointer === "string" ? placeOf(nearest(root, pointer)) : {});
  const findings = [];
  if (report.error) {
    const { message, pointer } = report.error;
    findings.push({ kind: "error", message, ...(root ? at(pointer) : placeInMessage(message, kind, text)) });
  }
  for (const { kind, keyword, pointer, reason, suggestion } of report.remarks ?? []) {
    const message = suggestion ? `${reason}. Did you mean ${suggestion}?` : reason;
    findings.push({ kind, keyword, message, ...at(pointer) });
  }
  const ignored = new Set(report.remarks?.filter((one) => one.kind === "ignored").map((one) => one.pointer));
  const backend = report.backends.find(({ name }) => name === report.backend);
  for (const { tier, keyword, pointer, reason } of backend?.keywords ?? []) {
    if (!ignored.has(pointer)) findings.push({ kind: tier, keyword, message: reason, ...at(pointer) });
  }
  const rank = ({ kind }) => KINDS.indexOf(kind);
  return findings.sort((one, other) => rank(one) - rank(other) || one.start - other.start);
}

/** The mistake that keeps a schema from being JSON, if there is one. */
export function syntaxFinding(text) {
  const { error } = readJson(text);
  return error && { kind: "error", message: error.message, ...characterAt(text, error.index) };
}

/** A member is marked with its key. Of a container only the key or the opening is, to keep it legible. */
function placeOf({ kind, keyPlace, start, end }) {
  if (kind === "object" || kind === "array") return keyPlace ?? { start, end: start + 1 };
  return { start: keyPlace?.start ?? start, end };
}

/** For a regex or a grammar, the server tells the place only in words. */
function placeInMessage(message, kind, text) {
  const position = kind === "regex" && message.match(/ at position (\d+)\.$/);
  if (position) return characterAt(text, advance(text, Number(position[1])));
  const place = kind === "grammar" && message.match(/ on line (\d+), column (\d+)/);
  return place ? characterAt(text, indexAt(text, Number(place[1]), Number(place[2]))) : {};
}

/** The end of a line or of the text cannot be seen, so the last character before it is marked too. */
function characterAt(text, index) {
  if (index < text.length && text[index] !== "\n") return { start: index, end: advance(text, 1, index) };
  const before = text.slice(0, index).trimEnd();
  return { start: before.length - ([...before.slice(-2)].at(-1)?.length ?? 0), end: index };
}
