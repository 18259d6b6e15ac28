// Loads an example in place of the user's work, and offers to bring that work back.

import { byId, element } from "./dom.js";
import { EXAMPLES, withExample } from "./examples.js";

/** The parts of the work that an example replaces. */
const PARTS = ["kind", "constraints", "instructions", "text", "images"];

export function offerExamples(form, onReplace) {
  const menu = byId("examples");
  const undo = byId("undo-example");
  let own = null;
  let example = null;

  menu.append(...EXAMPLES.map(({ title }, index) => element("option", { value: index }, title)));
  menu.addEventListener("change", () => {
    if (!menu.value) return;
    const edited = PARTS.some((part) => form.work[part] !== example?.[part]);
    if (edited) own = Object.fromEntries(PARTS.map((part) => [part, form.work[part]]));
    example = withExample(form.work, EXAMPLES[menu.value]);
    onReplace();
    form.change(example);
    undo.hidden = false;
  });
  undo.addEventListener("click", () => {
    onReplace();
    form.change(own);
    undo.hidden = true;
    menu.value = "";
    menu.focus();
  });
}
