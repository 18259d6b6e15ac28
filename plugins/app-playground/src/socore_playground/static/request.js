// Turns the work on the page into requests.

import { readJson } from "./json-reader.js";
import { lineAt } from "./offsets.js";

const MAX_RATED_OPTIONS = 1024;
const SHOW_SCHEMA = { all: true, none: false };

/** The constraint, as the fields of `structured_outputs`. A schema that is not JSON throws. */
export function constraintOf(work) {
  const text = work.constraints[work.kind];
  if (work.kind === "choice") return { choice: text.split("\n").filter((line) => line.trim()) };
  if (work.kind !== "json") return { [work.kind]: text };
  const { root, error } = readJson(text);
  if (error) throw new Error(`The schema has a mistake on line ${lineAt(text, error.index)}. ${error.message}`);
  return { json: root };
}

export function constrainedRequest(work) {
  if (work.isTask) return taskRequest(work);
  const constraint = constraintOf(work);
  const rated = work.kind === "json" || constraint.choice?.length <= MAX_RATED_OPTIONS;
  const options = {
    confidence: rated || undefined,
    show_schema: SHOW_SCHEMA[work.schemaShown],
    on_override: work.onOverride || undefined,
  };
  return { ...freeRequest(work), structured_outputs: { ...constraint, ...options } };
}

export function freeRequest(work) {
  const system = work.instructions ? [{ role: "system", content: work.instructions }] : [];
  return {
    model: work.model || undefined,
    messages: [...system, { role: "user", content: content(work) }],
    temperature: number(work.temperature),
    max_tokens: number(work.maxTokens),
  };
}

/** A learned task has its own schema and instructions. */
function taskRequest(work) {
  const { model, messages, max_tokens } = freeRequest({ ...work, instructions: "" });
  return { model, messages, max_tokens };
}

/** Images come first, so that another question about them starts from the prefix cache. */
function content({ text, images }) {
  if (!images.length) return text;
  const pictures = images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return text ? [...pictures, { type: "text", text }] : pictures;
}

const number = (text) => (text === "" ? undefined : Number(text));
