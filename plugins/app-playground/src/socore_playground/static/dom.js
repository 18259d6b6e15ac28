// Finding and making elements. A string that is given as a child becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Like `replaceChildren`, for more children than a call can take as arguments. */
export function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

/** Scroll `box`, and not the page, until `target` is in sight. */
export function reveal(target, box) {
  const inner = target.getBoundingClientRect();
  const outer = box.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - outer.height / 3;
  }
}

export const counted = (number, one, many = `${one}s`) => `${number} ${number === 1 ? one : many}`;
