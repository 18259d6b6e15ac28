// The user's saved work, as drafts: `{id, savedAt, work, imageCount, damaged}`.
//
// A tab writes only to drafts that it made. The first edit of an example, or of any other draft, makes a new
// one. So nothing is overwritten by an example, by another tab, or because it could not be read.

import { firstWork } from "./examples.js";
import * as storage from "./storage.js";

export class Drafts {
  /** The ids that this tab may write to. */
  #owned = new Set(storage.loadForTab("owned"));
  /** The newest state of each draft that this page has written, whether or not the browser took it. */
  #written = new Map();
  /** By id, the images that are known to be stored. */
  #storedImages = new Map();
  #pending = new Set();
  #failed = new Set();

  constructor() {
    // The ids are in the tab's storage only between two pages, so that a duplicated tab inherits none.
    storage.saveForTab("owned", []);
    addEventListener("pageshow", () => storage.saveForTab("owned", []));
    addEventListener("pagehide", () => storage.saveForTab("owned", [...this.#owned]));
    addEventListener("beforeunload", (event) => {
      if (this.#pending.size || this.#failed.size) event.preventDefault();
    });
    // If another tab deletes a draft that is open here, the next edit must store all of it again.
    addEventListener("storage", ({ key, newValue }) => {
      if (key === null) this.#storedImages.clear();
      else if (newValue === null) this.#storedImages.delete(storage.draftId(key));
    });
  }

  /** Whether some work is only in this page, because the browser would not store it. */
  get unsaved() {
    return this.#failed.size > 0;
  }

  /** Return every draft, the newest first. The work of one may lack its images until `open`. */
  async list() {
    const stored = (await storage.loadTexts()).map(([id, text]) => parse(id, text));
    const held = [...this.#written.values()].filter(({ id }) => this.#pending.has(id) || this.#failed.has(id));
    const all = [...stored, ...held].sort((one, other) => one.savedAt - other.savedAt);
    const newest = new Map(all.map((draft) => [draft.id, draft]));
    return [...newest.values()].sort((one, other) => other.savedAt - one.savedAt);
  }

  /** Return the draft's whole work, and whether some of its images could not be read. */
  async open(draft) {
    const { id, work, imageCount, damaged } = draft;
    if (this.#written.get(id) === draft) return { work, lacksImages: false };
    const stored = await storage.loadImages(id).catch(() => null);
    const images = Array.isArray(stored) ? stored.filter(isImage) : [];
    const lacksImages = images.length < Math.max(imageCount, stored?.length ?? 0);
    if (damaged || lacksImages) this.#owned.delete(id);
    this.#storedImages.set(id, images);
    return { work: { ...work, images }, lacksImages };
  }

  /** Return the id under which to save an edit of the draft `id`, which is null for an example. */
  writableId(id) {
    if (this.#owned.has(id)) return id;
    const fresh = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
    this.#owned.add(fresh);
    return fresh;
  }

  async save(id, work) {
    const { images, ...texts } = work;
    const savedAt = Math.max(Date.now(), (this.#written.get(id)?.savedAt ?? 0) + 1);
    const draft = { id, savedAt, work, imageCount: images.length };
    const writes = [storage.saveTexts(id, JSON.stringify({ ...texts, savedAt, imageCount: images.length }))];
    const stored = this.#storedImages.get(id);
    if (images !== stored && (images.length || stored?.length)) {
      this.#storedImages.set(id, images);
      writes.push(storage.saveImages(id, images));
    }
    this.#written.set(id, draft);
    this.#pending.add(id);
    const results = await Promise.allSettled(writes);
    if (results[1]?.status === "rejected") this.#storedImages.delete(id);
    const failed = results.some(({ status }) => status === "rejected");
    const isNewest = this.#written.get(id) === draft;
    if (isNewest) this.#pending.delete(id);
    if (failed && this.#written.has(id)) this.#failed.add(id);
    else if (isNewest) this.#failed.delete(id);
  }

  /** Try again what the browser refused, as after room was made. */
  async saveRefused() {
    await Promise.all([...this.#failed].map((id) => this.save(id, this.#written.get(id).work)));
  }

  async delete(id) {
    const records = [this.#owned, this.#written, this.#storedImages, this.#pending, this.#failed];
    for (const each of records) each.delete(id);
    await storage.deleteStored(id).catch(() => {});
  }
}

/** Texts that are not what the page writes open as they are, in the place of the source. */
function parse(id, text) {
  const defaults = firstWork();
  try {
    const { savedAt = 0, imageCount = 0, showSchema, ...saved } = JSON.parse(text);
    if (showSchema) saved.schemaShown = "all"; // The first release had a checkbox, which was off by default.
    const work = { ...defaults, ...saved, constraints: { ...defaults.constraints, ...saved.constraints } };
    const sound = hasTypesOf(saved.constraints, defaults.constraints) && hasTypesOf(saved, defaults);
    if (sound && Object.hasOwn(defaults.constraints, work.kind) && Number.isFinite(savedAt)) {
      return { id, savedAt, work, imageCount };
    }
  } catch {
    // It is not JSON, or not an object.
  }
  return { id, savedAt: 0, work: { ...defaults, instructions: "", text }, imageCount: 0, damaged: true };
}

const hasTypesOf = (given, defaults) =>
  typeof given === "object" &&
  Object.keys(defaults).every((part) => !(part in given) || typeof given[part] === typeof defaults[part]);

const isImage = (image) => typeof image?.name === "string" && typeof image.url === "string";
