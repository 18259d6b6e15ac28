// Calls to the server that served this page.

import { loadKey } from "./storage.js";

/** Relative to this file, so that a proxy's prefix is kept. */
export const address = (path) => new URL(`..${path}`, import.meta.url).href;

/** What a proxy answers while the server behind it is down. */
const GATEWAY_ERRORS = [502, 504];

/** It gets the event `unreachable` or `unauthorized` whenever a call fails for that reason. */
export const troubles = new EventTarget();

export class ApiError extends Error {
  /** It takes the `error` of a reply. */
  constructor({ message, code, pointer }, status) {
    super(message);
    Object.assign(this, { code, pointer, status });
  }
}

function unreachable(message) {
  troubles.dispatchEvent(new Event("unreachable"));
  return new ApiError({ message });
}

/** POST the JSON text `body`, or with none GET, and return the reply's JSON. */
export async function call(path, body, signal) {
  return (await send(path, body, signal)).json();
}

/** Yield the chunks of a stream. Aborting `signal` drops the connection, which stops the generation. */
export async function* stream(path, body, signal) {
  const reader = (await send(path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    signal.throwIfAborted();
    if (done) throw unreachable("The connection was lost before the answer was complete.");
    const lines = (pending + value).split("\n");
    pending = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      const data = line.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(chunk.error);
      yield chunk;
    }
  }
}

async function send(path, body, signal) {
  const headers = { "content-type": "application/json" };
  const key = loadKey();
  // A header holds bytes, one to a character.
  if (key) headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(address(path), { method, headers, body, signal }).catch(() => {
    signal?.throwIfAborted();
    throw unreachable("The server cannot be reached.");
  });
  if (response.ok) return response;
  const { status } = response;
  const message = `The server answered ${status}.`;
  if (GATEWAY_ERRORS.includes(status)) throw unreachable(message);
  if (status === 401) troubles.dispatchEvent(new Event("unauthorized"));
  const reply = await response.json().catch(() => null);
  throw new ApiError({ message, ...reply?.error }, status);
}
