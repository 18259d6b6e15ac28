// Checks the constraint while it is typed, and shows the findings in the editor and below it.

import { call } from "./api.js";
import { byId, counted, element, fill } from "./dom.js";
import { findingsOf, syntaxFinding } from "./findings.js";
import { latestOnly } from "./latest.js";
import { asJson } from "./literals.js";
import { lineAt } from "./offsets.js";
import { constraintOf } from "./request.js";

const MOST_LISTED = 500;
const LABELS = { checked: "checked on the text", lenient: "read leniently" };

/** Return a function that checks the given work, once the typing pauses. */
export function liveCheck(editor) {
  editor.area.addEventListener("pointermove", (event) => {
    editor.area.title = editor.marksAtPointer(event).map(describe).join("\n");
  });

  const checkSoon = latestOnly(async (work, signal) => {
    const text = work.constraints[work.kind];
    const mistake = work.kind === "json" && syntaxFinding(text);
    if (mistake) return show(editor, "bad", "Cannot be served", [mistake]);
    try {
      const body = asJson({ structured_outputs: constraintOf(work) });
      const report = await call("/v1/structured_outputs/check", body, signal);
      const findings = findingsOf(report, work.kind, text);
      show(editor, report.servable ? "good" : "bad", verdict(report), findings, notes(report));
    } catch (error) {
      if (signal.aborted) return;
      const finding = { kind: "error", message: error.message };
      if (error.status === 400) show(editor, "bad", "Cannot be served", [finding]);
      else if (error.status === 401) show(editor, "unknown", "Not checked: the server needs an API key", []);
      else show(editor, "unknown", "Not checked", [finding]);
    }
  });

  return (work) => {
    byId("check").ariaBusy = "true";
    checkSoon(work);
  };
}

const verdict = (report) => (report.servable ? `Served by ${report.backend}` : "Cannot be served");

function notes(report) {
  return [
    report.fallback_reason && `It is not the first choice: ${report.fallback_reason}.`,
    report.kept_in_order,
    report.remarks === null && "The schema is too costly to search for ignored keywords.",
  ].filter(Boolean);
}

function show(editor, state, words, findings, notes = []) {
  const marks = findings.map((finding) => ({ ...finding, className: `finding ${finding.kind}` }));
  editor.mark(marks.filter((mark) => "start" in mark));
  editor.area.ariaInvalid = String(state === "bad");
  Object.assign(byId("verdict"), { className: state, textContent: words });

  const plain = marks.filter(({ kind }) => kind === "enforced");
  const summary = element("summary", {}, `${counted(plain.length, "keyword")} enforced by the grammar`);
  const open = Boolean(byId("findings").querySelector("details")?.open);
  byId("findings").replaceChildren(
    ...notes.map((note) => element("p", {}, note)),
    list(editor, marks.filter(({ kind }) => kind !== "enforced")),
    plain.length ? element("details", { open }, summary, list(editor, plain)) : "",
  );
  byId("check").ariaBusy = "false";
}

function list(editor, marks) {
  const items = marks.slice(0, MOST_LISTED).map((mark) => item(editor, mark));
  if (marks.length > MOST_LISTED) items.push(element("li", {}, `and ${marks.length - MOST_LISTED} more`));
  return fill(element("ul"), items);
}

function item(editor, mark) {
  const line = "start" in mark && `line ${lineAt(editor.text, mark.start)}`;
  const keyword = mark.keyword && element("code", {}, mark.keyword);
  return element(
    "li",
    {},
    element("span", { className: `badge ${mark.kind}` }, label(mark)),
    element("span", { className: "words" }, keyword, keyword && mark.message && ": ", mark.message),
    line && element("button", { className: "link", onclick: () => editor.select(mark) }, line),
  );
}

const label = ({ kind }) => LABELS[kind] ?? kind;

const describe = (finding) => [label(finding), finding.message].filter(Boolean).join(": ");
