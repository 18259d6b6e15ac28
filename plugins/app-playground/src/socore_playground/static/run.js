// Runs the work and stops it.

import { askForKey } from "./connection.js";
import { byId } from "./dom.js";
import { fieldsOf } from "./fields.js";
import { readJson } from "./json-reader.js";
import { Pane } from "./pane.js";
import { explain } from "./problems.js";
import { Quotes } from "./quotes.js";
import { optionsTable, recordTable } from "./record.js";
import { constrainedRequest, freeRequest } from "./request.js";

/** The page does not know a task's schema. */
const ANY_JSON = { json: readJson("{}").root };

export class Runner {
  #answer = new Pane(byId("answer"));
  #free = new Pane(byId("free"));
  #invitation = byId("record").firstElementChild;
  #controller = null;
  #onReport;

  /** `onReport` is called when the user asks for a refused answer, with its changes marked. */
  constructor(sourceEditor, onReport) {
    this.#onReport = onReport;
    this.quotes = new Quotes(sourceEditor, this.#answer.box);
  }

  /** The unconstrained answer runs second, so that neither slows the other down. */
  async run(getWork) {
    if (this.#controller) return;
    this.clear();
    const controller = new AbortController();
    this.#setController(controller);
    byId("record").replaceChildren();
    let pane = this.#answer;
    try {
      const work = await getWork(controller.signal);
      const request = constrainedRequest(work);
      await pane.ask(request, controller.signal, (answer) =>
        this.#showRecord(work.text, request.structured_outputs ?? ANY_JSON, answer),
      );
      pane = this.#free;
      if (work.compare && !work.isTask) await pane.ask(freeRequest(work), controller.signal);
    } catch (error) {
      if (this.#controller !== controller) return; // It was cleared.
      if (error.name === "AbortError") pane.stop();
      else pane.fail(explain(error, this.#onReport));
      if (error.status === 401) askForKey();
    }
    this.#setController(null);
  }

  stop() {
    this.#controller?.abort();
  }

  clear() {
    this.stop();
    this.#setController(null);
    this.#answer.clear();
    this.#free.clear();
    byId("record").replaceChildren(this.#invitation);
    this.quotes.show(null, [], []);
  }

  clearProblems() {
    this.#answer.clearProblem();
    this.#free.clearProblem();
    if (!this.#controller && !byId("record").hasChildNodes()) byId("record").append(this.#invitation);
  }

  #showRecord(source, constraint, answer) {
    const { report } = answer;
    const fields = fieldsOf(answer, constraint);
    const { table, rows } = recordTable(fields);
    const shares = constraint.choice && report?.confidence;
    byId("record").replaceChildren(table, shares ? optionsTable(shares) : "");
    if (report) this.quotes.show(source, fields, rows);
  }

  /** The buttons are never `disabled`, which would take the keyboard's focus away. */
  #setController(controller) {
    this.#controller = controller;
    byId("run").ariaDisabled = String(Boolean(controller));
    byId("stop").ariaDisabled = String(!controller);
  }
}
