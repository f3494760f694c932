// Mouse, pen and touch on the stage.

import { dragged, LEAST_SIDE } from "./boxes.js";
import { $ } from "./dom.js";
import { isSettled } from "./pictures.js";
import { changed, state } from "./state.js";
import { inPicture, onStage, pan, view, zoom } from "./viewport.js";

const SLOP = 4; // pixels that a click may wander
const stage = $("#stage");
const pointers = new Map();
let gesture = null;
let space = false;

export function holdSpace(held) {
  space = held;
  changed();
}

export const isPanning = () => space || state.tool === "pan";

export function cancelGesture() {
  gesture = null;
  changed({ drag: null });
}

stage.addEventListener("pointerdown", (event) => {
  if (!isSettled() || event.target.closest("button, #menu")) return;
  stage.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, onStage(event));
  if (pointers.size > 1 || event.button > 0 || isPanning()) {
    gesture = { kind: "pan" };
    return changed({ drag: null });
  }
  const item = event.target.closest(".box")?.item;
  // Only a label is moved at once. Elsewhere a drag is far more often meant to draw.
  const moves = item && !item.fixed && !event.shiftKey && (item.selected || (item.eager && state.tool === "draw"));
  const side = event.target.dataset.side ?? "";
  gesture = { kind: moves ? "shape" : "draw", item, side, start: onStage(event), from: inPicture(onStage(event)) };
});

stage.addEventListener("pointermove", (event) => {
  if (!gesture || !pointers.has(event.pointerId) || !isSettled()) return;
  const [last, now] = [pointers.get(event.pointerId), onStage(event)];
  pointers.set(event.pointerId, now);
  if (gesture.kind === "pan") return panOrPinch(event.pointerId, last, now);
  if (!state.drag && distance(now, gesture.start) < SLOP) return;
  const [[x0, y0], [x1, y1], { item, side }] = [gesture.from, inPicture(now), gesture];
  if (gesture.kind === "shape") {
    const xyxy = dragged(item.xyxy, side, x1 - x0, y1 - y0, state.picture);
    changed({ selected: item.key, drag: { key: item.key, xyxy } });
  } else {
    changed({
      selected: null,
      drag: { xyxy: [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)] },
    });
  }
});

stage.addEventListener("pointerup", (event) => {
  if (!pointers.delete(event.pointerId) || pointers.size) return;
  const [ended, { drag }] = [gesture, state];
  cancelGesture();
  if (!ended || ended.kind === "pan" || !isSettled()) return;
  if (!drag) return changed({ selected: ended.item?.key ?? null });
  if (ended.kind === "shape") return state.tab.reshape(ended.item, drag.xyxy);
  const [left, top, right, bottom] = drag.xyxy;
  if (Math.min(right - left, bottom - top) >= Math.max(LEAST_SIDE, SLOP / view().scale)) state.tab.draw(drag.xyxy);
});

stage.addEventListener("pointercancel", (event) => {
  pointers.delete(event.pointerId);
  cancelGesture();
});

stage.addEventListener("contextmenu", (event) => state.picture && event.preventDefault());

stage.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    if (state.picture) zoom(Math.exp(-pixels / (event.ctrlKey ? 100 : 500)), onStage(event)); // Ctrl is a pinch
  },
  { passive: false },
);

const distance = ([x0, y0], [x1, y1]) => Math.hypot(x1 - x0, y1 - y0);

function panOrPinch(id, last, now) {
  const other = [...pointers].find(([each]) => each !== id)?.[1];
  // Fingers move one at a time: each zooms about their midpoint, and takes that half its own way.
  if (other)
    zoom(distance(now, other) / Math.max(distance(last, other), 1), [
      (last[0] + other[0]) / 2,
      (last[1] + other[1]) / 2,
    ]);
  pan((now[0] - last[0]) / pointers.size, (now[1] - last[1]) / pointers.size);
}
