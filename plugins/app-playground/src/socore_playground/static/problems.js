// Puts the server's refusals into the page's terms.

import { element } from "./dom.js";
import { TEXT_ONLY } from "./images.js";

/** Return the parts of the message for `error`. `onReport` runs again with `on_override: report`. */
export function explain(error, onReport) {
  if (error.code === "images_unsupported") return [`${TEXT_ONLY} Remove the images to run it.`];
  if (error.code !== "overridden") return [error.message];
  const subject = error.pointer ? ["value for ", element("code", {}, error.pointer.slice(1))] : ["answer"];
  return [
    element("strong", {}, "Refused: the model's ", ...subject, " does not fit the constraint."),
    element("span", { className: "detail" }, error.message),
    element(
      "span",
      { className: "detail" },
      "Anything that fits would not be what the model meant. Widen the constraint",
      error.pointer && " or allow null there",
      ", or ",
      element("button", { className: "link", onclick: onReport }, "run again and mark what is changed"),
      ".",
    ),
  ];
}
