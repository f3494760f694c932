// Zoom and pan: where the picture lies on the stage.

import { clamp } from "./boxes.js";
import { $ } from "./dom.js";
import { changed, state } from "./state.js";

const PADDING = 18;
const stage = $("#stage");
let moved = null; // {name, scale, x, y}, once the user has zoomed or panned this picture

function fitted() {
  const { width, height } = state.picture;
  const scale = Math.min((stage.clientWidth - 2 * PADDING) / width, (stage.clientHeight - 2 * PADDING) / height, 8);
  return { scale, x: (stage.clientWidth - width * scale) / 2, y: (stage.clientHeight - height * scale) / 2 };
}

/** The picture's corner on the stage, and the stage's pixels for one of its own. */
export function view() {
  if (moved?.name !== state.picture.name) moved = null;
  return moved ?? fitted();
}

function place(scale, x, y) {
  const { name, width, height } = state.picture;
  const within = (at, length, room) => clamp(at, 80 - length * scale, room - 80); // some of it stays in sight
  moved = { name, scale, x: within(x, width, stage.clientWidth), y: within(y, height, stage.clientHeight) };
  changed();
}

export const middle = () => [stage.clientWidth / 2, stage.clientHeight / 2];

export function onStage({ clientX, clientY }) {
  const { left, top } = stage.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

export function inPicture([across, down]) {
  const { scale, x, y } = view();
  return [clamp((across - x) / scale, 0, state.picture.width), clamp((down - y) / scale, 0, state.picture.height)];
}

export function zoom(factor, [across, down] = middle()) {
  const { scale, x, y } = view();
  const by = clamp(scale * factor, fitted().scale / 2, 40) / scale;
  place(scale * by, across - (across - x) * by, down - (down - y) * by);
}

export function pan(dx, dy) {
  const { scale, x, y } = view();
  place(scale, x + dx, y + dy);
}

/** Pans, if need be, so that a box is in sight. */
export function reveal([left, top, right, bottom]) {
  const { scale, x, y } = view();
  const [across, down] = [x + ((left + right) / 2) * scale, y + ((top + bottom) / 2) * scale];
  const hidden = across < 0 || down < 0 || across > stage.clientWidth || down > stage.clientHeight;
  if (hidden) pan(middle()[0] - across, middle()[1] - down);
}

export function fit() {
  moved = null;
  changed();
}

new ResizeObserver(() => changed()).observe(stage);
