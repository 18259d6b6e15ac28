// Connects the parts of the page.

import { liveCheck } from "./check.js";
import { connect } from "./connection.js";
import { offerCopies } from "./copy.js";
import { byId } from "./dom.js";
import { Form } from "./form.js";
import { showPrompt } from "./prompt.js";
import { showQuoteAdvice, withoutQuotes } from "./quote-advice.js";
import { Runner } from "./run.js";
import { WorkMenu } from "./work-menu.js";

const form = new Form(onChange, (work) => menu.save(work));
const runner = new Runner(form.source, () => {
  form.change({ onOverride: "report" });
  byId("run").focus();
  run();
});
const menu = new WorkMenu(form, () => runner.clear());
const check = liveCheck(form.constraint);
const view = () => byId("view").querySelector(":checked").value;

function onChange(work, before) {
  if (work.kind !== before.kind || work.constraints !== before.constraints) check(work);
  if (work.text !== before.text) runner.quotes.refresh();
  if (view() === "prompt" && form.isTask) byId("view").querySelector("input").click();
  if (view() === "prompt") showPrompt(work);
  showQuoteAdvice(form.toRun, form.takesImages);
  byId("free").hidden = !work.compare || form.isTask;
  byId("task-note").hidden = !form.isTask;
  document.body.classList.toggle("task", form.isTask);
}

function showView() {
  for (const part of document.querySelectorAll("[data-view]")) part.hidden = part.dataset.view !== view();
  if (view() === "prompt") showPrompt(form.work);
}

function run() {
  if (view() === "prompt") byId("view").querySelector("input").click();
  runner.run(async (signal) => {
    await refreshModels(signal);
    return form.toRun;
  });
}

await menu.start();
// Until now the page took no input, which the saved work would have replaced.
document.body.inert = false;
showView();
const refreshModels = connect((models) => {
  form.setModels(models);
  check(form.work);
  runner.clearProblems();
});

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
offerCopies(() => form.toRun);
