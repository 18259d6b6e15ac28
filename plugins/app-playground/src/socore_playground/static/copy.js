// The buttons that copy the request.

import { needsKey } from "./connection.js";
import { byId } from "./dom.js";
import { constrainedRequest } from "./request.js";
import { curl, python } from "./snippets.js";
import { toast } from "./toast.js";

export function offerCopies(currentWork) {
  for (const [id, language, write] of [["copy-curl", "curl", curl], ["copy-python", "Python", python]]) {
    byId(id).addEventListener("click", () => {
      try {
        copy(write(constrainedRequest(currentWork()), needsKey()), language);
      } catch (error) {
        toast(error.message);
      }
    });
  }
}

async function copy(code, language) {
  try {
    await navigator.clipboard.writeText(code);
    toast(`Copied as ${language}.`);
  } catch {
    // A page that comes from another machine over plain HTTP has no clipboard.
    byId("code").value = code;
    byId("code-dialog").showModal();
    byId("code").select();
  }
}
