// What survives a reload. A browser may deny any storage, and the page then works without it.

const NAME = "core-playground";

let key = attempt(() => sessionStorage.getItem(NAME)) ?? "";

export const loadKey = () => key;

export function saveKey(given) {
  key = given;
  attempt(() => sessionStorage.setItem(NAME, given));
}

/** Return the work that was saved, or an empty object. */
export async function loadWork() {
  const images = await withImages("readonly", (store) => store.get("images")).catch(() => null);
  return { ...attempt(() => JSON.parse(localStorage.getItem(NAME))), images: images ?? [] };
}

let savedImages;

/** Texts are written at once, so the last keystroke is kept. Images would not fit beside them. */
export async function saveWork({ images, ...texts }) {
  localStorage.setItem(NAME, JSON.stringify(texts));
  if (images !== savedImages) {
    savedImages = images;
    await withImages("readwrite", (store) => store.put(images, "images"));
  }
}

let database;

async function withImages(mode, use) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open(NAME);
    opening.onupgradeneeded = () => opening.result.createObjectStore(NAME);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = (await database).transaction(NAME, mode);
  const request = use(transaction.objectStore(NAME));
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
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
