// Writes a value as JSON or as Python. A `JsonNode` in it keeps its digits and the order of its keys.

import { JsonNode } from "./json-reader.js";

const WIDTH = 100;
const PYTHON_WORDS = { true: "True", false: "False", null: "None" };

export const asJson = (value) => write(value, { step: "  ", words: {} }, "");

export const asPython = (value, indent = "") => write(value, { step: "    ", words: PYTHON_WORDS }, indent);

function write(value, style, indent) {
  const { kind, text, members } = parts(value);
  if (kind === "string") return JSON.stringify(text);
  if (kind === "scalar") return style.words[text] ?? text;
  const inner = indent + style.step;
  const label = (key) => (kind === "object" ? `${JSON.stringify(key)}: ` : "");
  const items = members.map(([key, member]) => label(key) + write(member, style, inner));
  const [opener, closer] = kind === "object" ? "{}" : "[]";
  const line = opener + items.join(", ") + closer;
  if (!items.length || (inner.length + line.length <= WIDTH && !line.includes("\n"))) return line;
  return `${opener}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${closer}`;
}

function parts(value) {
  if (value instanceof JsonNode) {
    return { kind: value.kind, text: value.text, members: value.children.map((child) => [child.key, child]) };
  }
  if (typeof value === "string") return { kind: "string", text: value };
  if (typeof value !== "object") return { kind: "scalar", text: String(value) };
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return { kind: Array.isArray(value) ? "array" : "object", members };
}
