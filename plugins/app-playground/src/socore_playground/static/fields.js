// Joins an answer with what the server reports of it, as a list of fields:
// `{pointer, kind, text, confidence, override, empty, cutShort, review, source}`. `empty` says why a field has no
// value, and `review` that a learned task is not sure of it.
// A field that was overridden has an `override`, with the `reason` and `model_text` if the server gave them.

import { joined, nearest, readJson } from "./json-reader.js";

const NO_QUOTE = "The source has no quote for it.";
const NO_VALUE = "The model gave it no value.";
const OMITTED = "The constraint would have changed it.";

/** `report` is the reply's `structured_output`, which comes only with the end of the answer. */
export function fieldsOf({ content, report, cutShort }, constraint) {
  const overridden = new Map(report?.overridden.map((pointer) => [pointer, report.overrides?.[pointer] ?? {}]));
  if (!constraint.json) {
    const confidence = report?.confidence?.[content];
    return [{ pointer: "", kind: "string", text: content, confidence, override: overridden.get(""), cutShort }];
  }
  const { root, nodes, error } = readJson(content);
  const leftOut = new Set(report?.left_out);
  const fields = [];
  for (const node of nodes.filter((each) => isLeaf(each) || overridden.has(each.pointer))) {
    const { pointer, kind } = node;
    const isNull = kind === "scalar" && node.text === "null";
    fields.push({
      pointer,
      kind,
      text: shown(node),
      confidence: report?.confidence?.[pointer],
      override: overridden.get(pointer),
      // A number at the very end may have had more digits.
      cutShort: cutShort && (node.end === null || (kind === "scalar" && node.end === content.length)),
      empty: isNull && (leftOut.delete(pointer) ? NO_QUOTE : NO_VALUE),
      review: report?.review?.includes(pointer),
      source: report?.sources?.[pointer],
    });
  }
  if (error || !report) return fields;

  const absent = new Map([...unwritten(root, constraint.json, constraint.json)].map((one) => [one, NO_VALUE]));
  for (const pointer of overridden.keys()) {
    if (nearest(root, pointer).pointer !== pointer) absent.set(pointer, OMITTED);
  }
  for (const pointer of leftOut) absent.set(pointer, NO_QUOTE);
  for (const [pointer, empty] of absent) {
    const parent = pointer.slice(0, pointer.lastIndexOf("/") + 1);
    const after = fields.findLastIndex((field) => field.pointer.startsWith(parent));
    const field = { pointer, kind: "absent", text: "", empty, override: overridden.get(pointer) };
    fields.splice(after < 0 ? fields.length : after + 1, 0, field);
  }
  return fields;
}

const isContainer = ({ kind }) => kind === "object" || kind === "array";

const isLeaf = (node) => !isContainer(node) || (node.end !== null && !node.children.length);

function shown(node) {
  if (!isContainer(node)) return node.text;
  const [opener, closer] = node.kind === "object" ? "{}" : "[]";
  return opener + (node.children.length ? "…" : "") + closer;
}

/** Yield the pointers of the properties that the schema plainly offers, and that the record lacks. */
function* unwritten(node, schema, root) {
  const reference = schema?.child("$ref")?.text;
  const target = reference?.startsWith("#") ? nearest(root, reference.slice(1)) : schema;
  if (node.kind === "array") {
    for (const item of node.children) yield* unwritten(item, target?.child("items"), root);
  } else if (node.kind === "object") {
    for (const property of target?.child("properties")?.children ?? []) {
      const member = node.child(property.key);
      if (member) yield* unwritten(member, property, root);
      else if (property.text !== "false") yield joined(node.pointer, property.key);
    }
  }
}
