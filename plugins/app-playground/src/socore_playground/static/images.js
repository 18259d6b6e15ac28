// Takes images that are dropped, pasted or chosen, and shows them. An image is `{name, url}`, with a data URL.

import { byId, element } from "./dom.js";
import { toast } from "./toast.js";

export const TEXT_ONLY = "This model reads only text.";

export function acceptImages(onImage, takesImages) {
  async function take(files) {
    if (!takesImages()) return toast(TEXT_ONLY);
    for (const file of [...files]) {
      try {
        onImage(await read(file));
      } catch {
        toast(`${file.name} is not an image that this browser can read.`);
      }
    }
  }

  const chooser = byId("image-file");
  byId("add-image").addEventListener("click", () => chooser.click());
  chooser.addEventListener("change", () => {
    take(chooser.files);
    chooser.value = "";
  });
  document.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // Word processors put a picture of the text beside the text.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    take(files);
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      byId("source-panel").classList.toggle("dropping", type === "dragover" && takesImages());
      if (type === "drop") take(event.dataTransfer.files);
    });
  }
}

/** Images that the work already has are kept, whatever the model. */
export function offerImages(takesImages, images) {
  byId("add-image").hidden = !takesImages;
  byId("text").placeholder = takesImages ? "Paste a text, or drop an image." : "Paste a text.";
  byId("image-advice").hidden = takesImages || !images.length;
  for (const option of byId("examples").querySelectorAll(".with-image")) option.disabled = !takesImages;
}

export function showImages(images, onRemove) {
  const items = images.map((image) => {
    const onclick = () => {
      onRemove(image);
      byId("text").focus();
    };
    const remove = element("button", { className: "remove", ariaLabel: `Remove ${image.name}`, onclick }, "×");
    const thumbnail = element(
      "button",
      { className: "thumbnail", ariaLabel: `Enlarge ${image.name}`, onclick: () => enlarge(image) },
      element("img", { src: image.url, alt: image.name }),
    );
    return element("li", {}, thumbnail, remove);
  });
  byId("images").replaceChildren(...items);
}

function enlarge({ name, url }) {
  byId("image-title").textContent = name;
  byId("enlarged").replaceChildren(element("img", { src: url, alt: name }));
  byId("image-dialog").showModal();
}

async function read(file) {
  (await createImageBitmap(file)).close();
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, url: reader.result });
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}
