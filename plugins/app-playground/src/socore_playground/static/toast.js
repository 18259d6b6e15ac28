// A short message that goes away by itself.

import { byId } from "./dom.js";

let timer;

export function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(timer);
  timer = setTimeout(() => byId("toast").replaceChildren(), 5000);
}
