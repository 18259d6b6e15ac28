// Learns the server's models, and asks for the API key if the server wants one.

import { call } from "./api.js";
import { byId, element } from "./dom.js";
import { loadKey, saveKey } from "./storage.js";
import { toast } from "./toast.js";

export function askForKey() {
  byId("key-button").hidden = false;
  byId("key").value = "";
  byId("key-problem").textContent = "";
  if (!byId("key-dialog").open) byId("key-dialog").showModal();
}

/** Whether requests to this server carry a key. */
export const needsKey = () => !byId("key-button").hidden;

/** `onConnect` gets the names of the models whenever the server has accepted the page. */
export function connect(onConnect) {
  async function listModels() {
    const { data } = await call("/v1/models");
    byId("model").replaceChildren(...data.map(({ id }) => element("option", { value: id }, id)));
    byId("key-button").hidden = !loadKey();
    onConnect(data.map(({ id }) => id));
  }

  byId("key-button").addEventListener("click", askForKey);
  byId("key-cancel").addEventListener("click", () => byId("key-dialog").close());
  byId("key-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    const before = loadKey();
    saveKey(byId("key").value.trim());
    try {
      await listModels();
      byId("key-dialog").close();
    } catch (error) {
      saveKey(before);
      byId("key-problem").textContent = error.status === 401 ? "The server refused this key." : error.message;
      byId("key").select();
    }
  });
  listModels().catch((error) => (error.status === 401 ? askForKey() : toast(error.message)));
}
