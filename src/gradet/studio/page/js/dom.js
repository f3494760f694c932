// Making elements. Names from the user only ever become text nodes and attributes' values, never markup.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const icon = (name) => shape("svg", { "aria-hidden": true }, shape("use", { href: `#i-${name}` }));

export const iconButton = (name, label, onclick) =>
  element("button", { className: "icon", title: label, ariaLabel: label, onclick }, icon(name));

/** Fills an element anew only if `data` has changed, so that focus, selected text and half-made clicks survive. */
export function fill(parent, data, make) {
  const key = JSON.stringify(data);
  if (parent.filledWith === key) return;
  parent.filledWith = key;
  parent.replaceChildren(...make().filter(Boolean));
}

export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

let toastTimer;

export function toast(text) {
  $("#toast").textContent = text;
  $("#toast").togglePopover(true); // which lies above a dialog
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").togglePopover(false), 4000);
}
