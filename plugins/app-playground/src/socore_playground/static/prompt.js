// Shows the prompt that the server would make of the work, with its template and special tokens.

import { call } from "./api.js";
import { byId, counted } from "./dom.js";
import { latestOnly } from "./latest.js";
import { asJson } from "./literals.js";
import { constrainedRequest } from "./request.js";

export const showPrompt = latestOnly(async (work, signal) => {
  try {
    const { tokens, max_model_len } = await call("/tokenize", asJson(constrainedRequest(work)), signal);
    const { prompt } = await call("/detokenize", JSON.stringify({ tokens }), signal);
    show(`Exactly what the model reads: ${counted(tokens.length, "token")} of ${max_model_len}.`, prompt);
  } catch (error) {
    if (!signal.aborted) show(error.message, "");
  }
});

function show(note, prompt) {
  byId("prompt-note").textContent = note;
  byId("prompt").textContent = prompt;
}
