// Follows which models the server has, and asks for the API key if the server wants one.

import { call, troubles } from "./api.js";
import { byId, element } from "./dom.js";
import { loadKey, saveKey } from "./storage.js";

const RETRY_PAUSE = 2000; // milliseconds

export function askForKey() {
  byId("key-button").hidden = false;
  byId("key").value = "";
  byId("key-problem").textContent = "";
  if (!byId("key-dialog").open) byId("key-dialog").showModal();
}

/** Whether requests to this server carry a key. */
export const needsKey = () => !byId("key-button").hidden;

/**
 * `onConnect` gets the models when they have changed, or when the server accepts the page after it did not.
 * Return a function that asks the server for them again.
 */
export function connect(onConnect) {
  let known = null;
  let retry;

  async function refresh(signal) {
    const { data } = await call("/v1/models", undefined, signal);
    if (JSON.stringify(data) === known) return;
    known = JSON.stringify(data);
    const options = (models) => models.map(({ id }) => element("option", { value: id }, id));
    const tasks = options(data.filter(({ task }) => task));
    const group = tasks.length ? [element("optgroup", { label: "Learned tasks" }, ...tasks)] : [];
    byId("model").replaceChildren(...options(data.filter(({ task }) => !task)), ...group);
    byId("key-button").hidden = !loadKey();
    byId("key-dialog").close();
    byId("offline").hidden = true;
    onConnect(data);
  }
  const refreshQuietly = () => refresh().catch(() => {});

  troubles.addEventListener("unauthorized", () => {
    known = null;
    byId("offline").hidden = true;
    byId("key-button").hidden = false;
  });
  troubles.addEventListener("unreachable", () => {
    known = null;
    byId("offline").hidden = false;
    clearTimeout(retry);
    retry = setTimeout(refreshQuietly, RETRY_PAUSE);
  });
  addEventListener("focus", refreshQuietly);

  byId("key-button").addEventListener("click", askForKey);
  byId("key-cancel").addEventListener("click", () => byId("key-dialog").close());
  byId("key-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    const before = loadKey();
    saveKey(byId("key").value.trim());
    known = null;
    try {
      await refresh();
    } catch (error) {
      saveKey(before);
      byId("key-problem").textContent = error.status === 401 ? "The server refused this key." : error.message;
      byId("key").select();
    }
  });
  refresh().catch((error) => error.status === 401 && askForKey());
  return refresh;
}
