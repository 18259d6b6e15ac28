// A panel into which one answer streams, with its state, any error, and its tokens against forward passes.

import { stream } from "./api.js";
import { counted, element } from "./dom.js";
import { asJson } from "./literals.js";

const ENDINGS = { stop: "Done", length: "Cut short at max tokens" };
const UNFINISHED = "This answer is unfinished.";
const CUT_SHORT = `${UNFINISHED} Raise Max tokens and run again.`;
const UNCHECKED = "Only the backend vouches for this answer: the server's second check did not cover all of it.";

export class Pane {
  constructor(panel) {
    this.panel = panel;
    this.box = this.#part(".scroll");
  }

  clear() {
    for (const name of [".problem", ".caution", ".content", ".thinking pre", ".usage"]) {
      this.#part(name).replaceChildren();
    }
    this.#part(".thinking").hidden = true;
    this.#setState("");
  }

  clearProblem() {
    if (this.#part(".problem").hasChildNodes()) this.#setState("");
    this.#part(".problem").replaceChildren();
  }

  /**
   * Stream the answer. `onUpdate` gets `{content, report, cutShort}`: its text so far, and at the end the
   * server's report and whether max tokens cut the text short.
   */
  async ask(request, signal, onUpdate = () => {}) {
    const began = performance.now();
    const body = asJson({ ...request, stream: true, stream_options: { include_usage: true } });
    let content = "";
    let ending;
    let report;
    this.#setState("Running", true);
    try {
      for await (const chunk of stream("/v1/chat/completions", body, signal)) {
        const { delta = {}, finish_reason } = chunk.choices[0] ?? {};
        ending = finish_reason ?? ending;
        report = chunk.structured_output ?? report;
        if (delta.reasoning) {
          this.#part(".thinking").hidden = false;
          this.#part(".thinking pre").append(delta.reasoning);
        }
        if (delta.content) {
          content += delta.content;
          this.#part(".content").append(delta.content);
          onUpdate({ content });
        }
        if (chunk.usage) this.#showUsage(chunk, (performance.now() - began) / 1000);
      }
    } catch (error) {
      if (this.#part(".content").hasChildNodes()) this.#part(".caution").textContent = UNFINISHED;
      throw error;
    }
    const cutShort = ending === "length";
    this.#part(".caution").textContent = cutShort ? CUT_SHORT : report?.unchecked ? UNCHECKED : "";
    onUpdate({ content, report, cutShort });
    this.#setState(ENDINGS[ending] ?? ending);
  }

  stop() {
    this.#setState("Stopped");
  }

  fail(message) {
    this.#setState("Failed");
    this.#part(".problem").replaceChildren(...message);
  }

  #showUsage({ usage, structured_output: report }, seconds) {
    const { completion_tokens: tokens, forward_passes: passes = 0 } = usage;
    const measure = (count, words) => {
      const bar = element("span", { className: "bar" });
      bar.style.setProperty("--share", count / Math.max(tokens, passes, 1));
      return [element("span", {}, words), bar];
    };
    const measures = [
      ...measure(tokens, counted(tokens, "token")),
      ...measure(passes, counted(passes, "forward pass", "forward passes")),
    ];
    const facts = [`${seconds.toFixed(1)} s`];
    if (report?.repairs) facts.push(counted(report.repairs, "repair"));
    this.#part(".usage").replaceChildren(
      element("div", { className: "measures" }, ...(tokens ? measures : [])), // A task may generate none.
      element("div", { className: "facts" }, ...facts.map((fact) => element("span", {}, fact))),
    );
  }

  #setState(words, busy = false) {
    this.#part(".state").textContent = words;
    this.panel.classList.toggle("running", busy);
    this.box.ariaBusy = String(busy);
  }

  #part(selector) {
    return this.panel.querySelector(selector);
  }
}
