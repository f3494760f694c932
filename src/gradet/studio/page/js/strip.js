// The list of pictures. Only the rows in sight exist, so a folder may be of any size.

import { address } from "./api.js";
import { $, element, fill, icon } from "./dom.js";
import { fetchImage, release } from "./images.js";
import { open } from "./pictures.js";
import { state, watch } from "./state.js";

const ROW = 112; // pixels
const KEPT = 400; // thumbnails
const [list, rows] = [$("#list"), $("#rows")];
const thumbnails = new Map(); // an image, or null for a picture that cannot be read
const buttons = new Map();
let fetching = false;
let followed;

/** One at a time, and only once the open picture is there, which must never wait for them. */
async function fetchThumbnail() {
  const name = [...buttons.keys()].find((each) => !thumbnails.has(each));
  if (fetching || name === undefined || state.offline || (state.picture?.name !== state.name && !state.fault)) return;
  fetching = true;
  thumbnails.set(name, await fetchImage(address("image", { picture: name, detail: "thumbnail" })).catch(() => null));
  if (thumbnails.size > KEPT) {
    const [[oldest, image]] = thumbnails;
    if (image) release(image);
    thumbnails.delete(oldest);
  }
  fetching = false;
  draw();
}

function drawRow(name, index) {
  if (!buttons.has(name)) {
    buttons.set(name, rows.appendChild(element("button", { title: name, tabIndex: -1, onclick: () => open(name) })));
  }
  const [button, mark, image] = [buttons.get(name), state.marks.get(name), thumbnails.get(name)];
  button.style.top = `${index * ROW}px`;
  button.ariaCurrent = name === state.name;
  const className = `badge ${mark?.confirmed ? "good" : "warn"}`;
  fill(button, [mark, image === null, image?.src], () => [
    element("span", { className: "thumbnail" }, image === null ? "Unreadable" : image),
    element("span", { className: "caption" }, name.split("/").at(-1)),
    (mark?.confirmed || mark?.boxes) &&
      element("span", { className }, mark.confirmed && icon("check"), state.tab.markText(mark)),
  ]);
}

function draw() {
  const { order } = state;
  rows.style.height = `${order.length * ROW}px`;
  if (followed !== `${state.tab.name}/${state.name}`) {
    followed = `${state.tab.name}/${state.name}`;
    const top = order.indexOf(state.name) * ROW;
    const hidden = top < list.scrollTop || top + ROW > list.scrollTop + list.clientHeight;
    if (hidden) list.scrollTop = top - (list.clientHeight - ROW) / 2;
  }
  const first = Math.floor(list.scrollTop / ROW);
  const names = order.slice(first, first + Math.ceil(list.clientHeight / ROW) + 1);
  for (const [name, button] of buttons) {
    if (names.includes(name)) continue;
    button.remove();
    buttons.delete(name);
  }
  names.forEach((name, n) => drawRow(name, first + n));
  const [done, all] = [state.status.confirmed, order.length].map((number) => number.toLocaleString("en"));
  $("#progress").textContent = `${done} of ${all} ${state.tab.done}`;
  fetchThumbnail();
}

watch(draw);
list.addEventListener("scroll", draw);
