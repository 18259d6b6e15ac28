// Takes images that are dropped, pasted or chosen, and shows them. An image is `{name, url}`, with a data URL.

import { byId, element } from "./dom.js";
import { toast } from "./toast.js";

export function acceptImages(onImage) {
  async function take(files) {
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
      byId("source-panel").classList.toggle("dropping", type === "dragover");
      if (type === "drop") take(event.dataTransfer.files);
    });
  }
}

export function showImages(images, onRemove) {
  const items = images.map((image) => {
    const onclick = () => {
      onRemove(image);
      byId("add-image").focus();
    };
    const remove = element("button", { ariaLabel: `Remove ${image.name}`, onclick }, "×");
    return element("li", {}, element("img", { src: image.url, alt: image.name }), remove);
  });
  byId("images").replaceChildren(...items);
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
