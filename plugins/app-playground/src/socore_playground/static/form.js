// Keeps the page's controls and the work in step. The work is a plain object, replaced at each change.

import { jsonColours } from "./colours.js";
import { byId } from "./dom.js";
import { Editor } from "./editor.js";
import { acceptImages, offerImages, showImages } from "./images.js";

/** The controls whose id is the name of their part of the work. */
const PLAIN = ["instructions", "temperature", "maxTokens", "compare", "schemaShown", "onOverride", "model"];
const PLACEHOLDERS = {
  json: "A JSON schema",
  regex: "A regex that the whole answer must match",
  choice: "One choice on each line",
  grammar: "GBNF that starts at root, or Lark that starts at start",
};

const property = (control) => (control.type === "checkbox" ? "checked" : "value");

export class Form {
  source = new Editor(byId("text"));
  constraint = new Editor(byId("constraint"));
  work = {};
  #onChange;
  #onEdit;
  #models = [];

  /** `onChange` gets the new work and the old. `onEdit` gets the new work, if the user made the change. */
  constructor(onChange, onEdit) {
    this.#onChange = onChange;
    this.#onEdit = onEdit;
    this.constraint.colours = (text) => (this.work.kind === "json" ? jsonColours(text) : []);
    for (const control of PLAIN.map(byId)) {
      control.addEventListener("input", () => this.change({ [control.id]: control[property(control)] }));
    }
    byId("text").addEventListener("input", () => this.change({ text: this.source.text }));
    byId("constraint").addEventListener("input", () => this.setConstraint(this.constraint.text));
    byId("kind").addEventListener("change", ({ target }) => this.change({ kind: target.value }));
    acceptImages(
      (image) => this.change({ images: [...this.work.images, image] }),
      () => this.takesImages,
    );
  }

  /** It is true until the server has said otherwise. */
  get takesImages() {
    return this.#models.find(({ id }) => id === this.work.model)?.input_modalities.includes("image") ?? true;
  }

  /** Whether the chosen model is a learned task. */
  get isTask() {
    return Boolean(this.#models.find(({ id }) => id === this.work.model)?.task);
  }

  /** The work, with what a request needs to know of the server's model. */
  get toRun() {
    return { ...this.work, isTask: this.isTask };
  }

  setModels(models) {
    this.#models = models;
    this.load({});
  }

  setConstraint(text) {
    this.change({ constraints: { ...this.work.constraints, [this.work.kind]: text } });
  }

  change(parts) {
    this.load(parts);
    this.#onEdit(this.work);
  }

  /** Like `change`, for what the user did not type. */
  load(parts) {
    const before = this.work;
    this.work = { ...before, ...parts };
    const served = this.#models.map(({ id }) => id);
    if (served.length && !served.includes(this.work.model)) this.work.model = served[0];
    this.#show(before);
    this.#onChange(this.work, before);
  }

  /** A control that already has its value is left alone, so that it keeps its caret and its undo history. */
  #show(before) {
    const { kind, constraints, text, images } = this.work;
    for (const control of PLAIN.map(byId)) {
      const value = this.work[control.id];
      if (control[property(control)] !== value) control[property(control)] = value;
    }
    if (this.source.text !== text) this.source.text = text;
    if (this.constraint.text !== constraints[kind] || kind !== before.kind) {
      this.constraint.text = constraints[kind];
    }
    byId("constraint").placeholder = PLACEHOLDERS[kind];
    byId("kind").querySelector(`[value="${kind}"]`).checked = true;
    offerImages(this.takesImages, images);
    if (images !== before.images) {
      showImages(images, (gone) => this.change({ images: images.filter((image) => image !== gone) }));
    }
  }
}
