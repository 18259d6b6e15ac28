// Chooses the work on the page: an example, or one of the user's drafts. It saves every edit.

import { byId, counted, element, fill } from "./dom.js";
import { Drafts } from "./drafts.js";
import { EXAMPLES, firstWork, withExample } from "./examples.js";
import { loadForTab, saveForTab } from "./storage.js";
import { toast } from "./toast.js";

const CONTENT = ["constraints", "instructions", "text", "images"];
const TITLE_LENGTH = 100;
const UNSAVED =
  "The browser will not store your work, so closing or reloading this tab would lose it. " +
  "If its storage is full, delete something under My work.";
const DAMAGED =
  "This saved work could not be read. What was stored is shown as the source, and stays under My work.";
const LACKS_IMAGES = "The browser could not give back every image of this work.";

export class WorkMenu {
  #drafts = new Drafts();
  #form;
  #onReplace;
  /** The id of the draft on the page. It is null for an example that has not been edited. */
  #current = null;
  /** The ids of the drafts that examples took the place of, the latest first. */
  #back = [];
  /** The last example, as it was loaded. */
  #example = null;

  constructor(form, onReplace) {
    this.#form = form;
    this.#onReplace = onReplace;
    const menu = byId("examples");
    for (const [value, { title, printed }] of EXAMPLES.entries()) {
      menu.append(element("option", { value, className: printed ? "with-image" : "" }, title));
    }
    menu.addEventListener("change", () => menu.value && this.#showExample(EXAMPLES[menu.value]));
    byId("undo-example").addEventListener("click", () => this.#goBack());
    byId("my-work").addEventListener("click", async () => {
      await this.#showList();
      byId("work-dialog").showModal();
    });
  }

  /** Open what this tab last had of the user's, or else the newest draft, or else the first example. */
  async start() {
    const { current, back = [] } = loadForTab("place") ?? {};
    const drafts = await this.#drafts.list();
    const kept = [current, ...back].flatMap((id) => drafts.filter((draft) => draft.id === id));
    const [draft = drafts[0], ...earlier] = kept;
    if (draft) await this.#open(draft, earlier.map(({ id }) => id));
    else this.#form.load(firstWork());
  }

  async save(work) {
    const id = this.#drafts.writableId(this.#current);
    if (id !== this.#current) this.#setPlace(id, this.#back);
    byId("examples").value = "";
    await this.#drafts.save(id, work);
    this.#warn();
  }

  #showExample(example) {
    // An example that was only run with other settings is not what the user means by their work.
    const edited = CONTENT.some((part) => this.#form.work[part] !== this.#example?.[part]);
    this.#example = withExample(this.#form.work, example);
    if (this.#form.isTask) this.#example.model = ""; // A task would pass over the example's constraint.
    this.#replace(this.#example);
    const replaced = edited && this.#current !== null ? [this.#current] : [];
    this.#setPlace(null, [...replaced, ...this.#back]);
  }

  async #goBack() {
    const edited = this.#current !== null;
    const [id, ...earlier] = this.#back;
    const draft = await this.#find(id);
    if (!draft) {
      this.#setPlace(this.#current, earlier);
      return toast("That work has been deleted.");
    }
    await this.#open(draft, earlier);
    if (!earlier.length) byId("examples").focus();
    if (edited) toast("Your changes to the example are kept under My work.");
  }

  async #find(id) {
    return (await this.#drafts.list()).find((draft) => draft.id === id);
  }

  async #open(draft, back = []) {
    const { work, lacksImages } = await this.#drafts.open(draft);
    this.#replace(work);
    this.#setPlace(draft.id, back);
    byId("examples").value = "";
    byId("damage").textContent = draft.damaged ? DAMAGED : lacksImages ? LACKS_IMAGES : "";
  }

  #replace(work) {
    this.#onReplace();
    this.#form.load(work);
    byId("damage").textContent = "";
  }

  #setPlace(current, back) {
    this.#current = current;
    this.#back = back;
    saveForTab("place", { current, back });
    byId("undo-example").hidden = !back.length;
  }

  #warn() {
    const words = this.#drafts.unsaved ? UNSAVED : "";
    if (byId("unsaved").textContent !== words) byId("unsaved").textContent = words;
  }

  async #showList() {
    const items = (await this.#drafts.list()).map((draft) => this.#item(draft));
    fill(byId("drafts"), items.length ? items : [element("li", {}, "You have typed nothing yet.")]);
  }

  #item(draft) {
    const { id, savedAt, work, imageCount, damaged } = draft;
    const title = (work.text.trim() || work.constraints[work.kind].trim() || "Empty").slice(0, TITLE_LENGTH);
    const facts = [
      damaged ? "Could not be read" : byId("kind").querySelector(`[value="${work.kind}"]`).labels[0].textContent,
      imageCount && counted(imageCount, "image"),
      savedAt && new Date(savedAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
      id === this.#current && "open now",
    ];
    const open = async () => {
      if (id !== this.#current) await this.#open((await this.#find(id)) ?? draft);
      byId("work-dialog").close();
    };
    const remove = async () => {
      if (!confirm(`Delete "${title}" for good?`)) return;
      if (id === this.#current) this.#replace(firstWork());
      this.#setPlace(id === this.#current ? null : this.#current, this.#back.filter((each) => each !== id));
      await this.#drafts.delete(id);
      await this.#drafts.saveRefused();
      this.#warn();
      await this.#showList();
      byId("work-close").focus();
    };
    const lines = [element("span", {}, title), element("small", {}, facts.filter(Boolean).join(" · "))];
    return element(
      "li",
      {},
      element("button", { type: "button", className: "draft", onclick: open }, ...lines),
      element("button", { type: "button", ariaLabel: `Delete ${title}`, onclick: remove }, "Delete"),
    );
  }
}
