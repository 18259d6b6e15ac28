// The browser's storage. It may be denied, full or damaged, and the page then works without it.
//
// A draft's texts are JSON in localStorage, which is written at once, so the last keystroke is kept. Its
// images are in IndexedDB, and so are its texts while localStorage is full. The draft whose id is empty is
// the one that the first version of the page kept.

const NAME = "core-playground";
const TEXTS_KEY = new RegExp(`^${NAME}(?:/(.+))?$`);

const keyOf = (prefix, id) => (id ? `${prefix}/${id}` : prefix);

/** The id of the draft whose texts are under `key`, or null. */
export function draftId(key) {
  const found = TEXTS_KEY.exec(key);
  return found && (found[1] ?? "");
}

let key = attempt(() => sessionStorage.getItem(NAME)) ?? "";

export const loadKey = () => key;

export function saveKey(given) {
  key = given;
  attempt(() => sessionStorage.setItem(NAME, given));
}

/** What this tab remembers across a reload. A duplicated tab starts with a copy. */
export const loadForTab = (name) => attempt(() => JSON.parse(sessionStorage.getItem(keyOf(NAME, name))));

export function saveForTab(name, value) {
  attempt(() => sessionStorage.setItem(keyOf(NAME, name), JSON.stringify(value)));
}

/** Return `[id, text]` for every stored copy of a draft's texts. */
export async function loadTexts() {
  const entries = attempt(() => Object.entries(localStorage)) ?? [];
  const range = IDBKeyRange.bound(NAME, `${NAME}/\uffff`);
  const reading = transact("readonly", (store) => [store.getAllKeys(range), store.getAll(range)]);
  const [keys, texts] = await reading.catch(() => [[], []]);
  entries.push(...keys.map((key, index) => [key, texts[index]]));
  return entries.map(([key, text]) => [draftId(key), text]).filter(([id]) => id !== null);
}

export async function saveTexts(id, text) {
  try {
    localStorage.setItem(keyOf(NAME, id), text);
  } catch {
    await transact("readwrite", (store) => [store.put(text, keyOf(NAME, id))]);
  }
}

export async function loadImages(id) {
  const [images] = await transact("readonly", (store) => [store.get(keyOf("images", id))]);
  return images;
}

export const saveImages = (id, images) =>
  transact("readwrite", (store) => [store.put(images, keyOf("images", id))]);

export async function deleteStored(id) {
  attempt(() => localStorage.removeItem(keyOf(NAME, id)));
  await transact("readwrite", (store) => [NAME, "images"].map((prefix) => store.delete(keyOf(prefix, id))));
}

let database;

/** `use` makes a list of requests. Their results come once the transaction is complete. */
async function transact(mode, use) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open(NAME);
    opening.onupgradeneeded = () => opening.result.createObjectStore(NAME);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = (await database).transaction(NAME, mode);
  const requests = use(transaction.objectStore(NAME));
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(requests.map(({ result }) => result));
    transaction.onabort = () => reject(transaction.error);
  });
}

function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}
