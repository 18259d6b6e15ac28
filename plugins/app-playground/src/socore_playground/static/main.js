// Connects the parts of the page.

import { liveCheck } from "./check.js";
import { connect } from "./connection.js";
import { offerCopies } from "./copy.js";
import { byId } from "./dom.js";
import { offerExamples } from "./example-menu.js";
import { firstWork } from "./examples.js";
import { Form } from "./form.js";
import { showPrompt } from "./prompt.js";
import { showQuoteAdvice, withoutQuotes } from "./quote-advice.js";
import { Runner } from "./run.js";
import { loadWork, saveWork } from "./storage.js";
import { toast } from "./toast.js";

const saved = await loadWork();
const form = new Form(onChange);
const runner = new Runner(form.source);
const check = liveCheck(form.constraint);
const view = () => byId("view").querySelector(":checked").value;
let warnedOfStorage = false;

function onChange(work, before) {
  if (work.kind !== before.kind || work.constraints !== before.constraints) check(work);
  if (work.text !== before.text) runner.quotes.refresh();
  if (view() === "prompt") showPrompt(work);
  showQuoteAdvice(work);
  byId("free").hidden = !work.compare;
  saveWork(work).catch(() => {
    if (!warnedOfStorage) toast("The browser has no room for this work, so a reload will lose it.");
    warnedOfStorage = true;
  });
}

function showView() {
  for (const part of document.querySelectorAll("[data-view]")) part.hidden = part.dataset.view !== view();
  if (view() === "prompt") showPrompt(form.work);
}

function run() {
  if (view() === "prompt") byId("view").querySelector("input").click();
  runner.run(form.work);
}

byId("drop-quotes").addEventListener("click", () => {
  form.setConstraint(withoutQuotes(form.constraint.text));
  byId("run").focus();
});
byId("view").addEventListener("change", showView);
byId("run").addEventListener("click", run);
byId("stop").addEventListener("click", () => runner.stop());
document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  if (event.key === "Escape") runner.stop();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    run();
  }
});
offerCopies(() => form.work);
offerExamples(form, () => runner.clear());

form.change({ ...firstWork(), ...saved });
showView();
connect((models) => {
  form.change({ model: models.includes(form.work.model) ? form.work.model : models[0] });
  check(form.work);
});
