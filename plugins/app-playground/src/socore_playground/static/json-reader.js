// Reads JSON and keeps what `JSON.parse` loses: each value's place, the order of keys, the digits of
// numbers, and all that came before a mistake or the end of an unfinished text.

const MAX_DEPTH = 256;
const SPACE = /[ \t\r\n]*/y;
const SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;
const STRING_PART = /[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}/y;

export class JsonError extends Error {
  constructor(expected, index) {
    super(`Not valid JSON: expected ${expected}.`);
    this.index = index;
  }
}

/** A value. `text` is a string's content, or any other scalar as it is spelt. */
export class JsonNode {
  kind = "scalar"; // or "string", "object" or "array"
  text = "";
  children = [];
  /** `{start, end}`, for a member of an object. */
  keyPlace = null;
  /** It stays null if the value is unfinished. */
  end = null;

  constructor(parent, key, start) {
    Object.assign(this, { parent, key, start });
    this.pointer = parent ? joined(parent.pointer, key) : "";
  }

  child(key) {
    return this.children.findLast((child) => child.key === key);
  }
}

export const joined = (pointer, key) => `${pointer}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;

export const steps = (pointer) =>
  pointer.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));

/** Return the value at `pointer`, or else the nearest one that would hold it. */
export function nearest(root, pointer) {
  let node = root;
  for (const step of steps(pointer)) {
    const child = node.child(step);
    if (!child) break;
    node = child;
  }
  return node;
}

/** Return `{root, nodes, error}`, with the nodes in the order of the text. */
export function readJson(text) {
  const nodes = [];
  let at = 0;

  function match(pattern) {
    pattern.lastIndex = at;
    const found = pattern.exec(text)?.[0] ?? "";
    at += found.length;
    return found;
  }

  function take(character) {
    match(SPACE);
    if (text[at] !== character) return false;
    at++;
    return true;
  }

  function fail(expected) {
    throw new JsonError(expected, at);
  }

  function string(into) {
    for (let part; (part = match(STRING_PART)); ) into.text += JSON.parse(`"${part}"`);
    if (text[at] !== '"') fail(text[at] === "\\" ? "a known escape" : "a closing quote");
    at++;
    return into.text;
  }

  function member(parent, depth) {
    if (!take('"')) fail("a key in double quotes");
    const start = at - 1;
    const key = string({ text: "" });
    const keyPlace = { start, end: at };
    if (!take(":")) fail("a colon");
    value(parent, key, depth, keyPlace);
  }

  function container(node, kind, closer, readChild) {
    node.kind = kind;
    if (take(closer)) return;
    do readChild();
    while (take(","));
    if (!take(closer)) fail(`a comma or ${closer}`);
  }

  function value(parent, key, depth, keyPlace = null) {
    match(SPACE);
    if (depth > MAX_DEPTH) fail(`at most ${MAX_DEPTH} levels`);
    const node = Object.assign(new JsonNode(parent, key, at), { keyPlace });
    nodes.push(node);
    parent?.children.push(node);
    if (take("{")) {
      container(node, "object", "}", () => member(node, depth + 1));
    } else if (take("[")) {
      container(node, "array", "]", () => value(node, String(node.children.length), depth + 1));
    } else if (take('"')) {
      node.kind = "string";
      string(node);
    } else {
      node.text = match(SCALAR) || fail("a value");
    }
    node.end = at;
  }

  try {
    value(null, "", 0);
    match(SPACE);
    if (at < text.length) fail("nothing more");
    return { root: nodes[0], nodes, error: null };
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    return { root: nodes[0], nodes, error };
  }
}
