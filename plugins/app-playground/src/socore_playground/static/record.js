// Draws fields as a table.

import { element, fill } from "./dom.js";
import { steps } from "./json-reader.js";

const LOW_CONFIDENCE = 0.5;
const OVERRIDDEN = "The constraint changed what the model meant to write.";

/** Return the table, and its row for each field. */
export function recordTable(fields) {
  const rows = fields.map(fieldRow);
  return { table: table(["Field", "Value", "Confidence"], rows), rows };
}

/** The share of each option of a choice, with the likeliest first. */
export function optionsTable(shares) {
  const rows = Object.entries(shares)
    .sort((one, other) => other[1] - one[1])
    .map(([name, share]) => element("tr", {}, element("th", { scope: "row" }, name), confidenceCell(share)));
  return table(["Option", "Share"], rows);
}

function table(titles, rows) {
  const head = element("tr", {}, ...titles.map((title) => element("th", { scope: "col" }, title)));
  return element("table", {}, element("thead", {}, head), fill(element("tbody"), rows));
}

function fieldRow({ pointer, kind, text, confidence, override, empty, cutShort, review }) {
  const path = steps(pointer);
  const name = path.pop() ?? "answer";
  const parents = element("span", { className: "parents" }, path.map((step) => `${step}/`).join(""));
  const title = element("th", { scope: "row" }, parents, element("wbr"), name);
  const shown = kind === "string" && !text ? '""' : text;
  const parts = [
    shown && element("span", { className: `value ${kind}` }, shown),
    override && element("span", { className: "badge overridden" }, "overridden"),
    empty && element("span", { className: "badge" }, "left empty"),
    cutShort && element("span", { className: "badge overridden" }, "cut short"),
    review && !override && element("span", { className: "badge overridden" }, "check this"),
    ...(override ? overrideNotes(override) : [empty && element("span", { className: "why" }, empty)]),
  ];
  const value = element("td", {}, ...parts.flatMap((part) => [part, " "]));
  return element("tr", {}, title, value, confidenceCell(confidence));
}

function overrideNotes({ reason, model_text: written }) {
  const sentence = reason?.replace(/^[a-z]/, (letter) => letter.toUpperCase()).replace(/\.?$/, ".");
  return [
    written && element("p", { className: "why" }, "The model wrote ", element("code", {}, written)),
    element("p", { className: "why" }, sentence ?? OVERRIDDEN),
  ];
}

function confidenceCell(probability) {
  if (typeof probability !== "number") return element("td", { className: "confidence" });
  const bar = element("span", { className: probability < LOW_CONFIDENCE ? "bar low" : "bar" });
  bar.style.setProperty("--share", probability);
  const figure = element("span", { className: "figure" }, `${Math.round(probability * 100)}%`);
  return element("td", { className: "confidence", title: String(probability) }, bar, figure);
}
