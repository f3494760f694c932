// What the buttons with `data-do` and the keys do.

import { clamp, dragged, LEAST_SIDE } from "./boxes.js";
import { $, $$ } from "./dom.js";
import { redo, undo } from "./history.js";
import { isSettled, step } from "./pictures.js";
import { cancelGesture, holdSpace } from "./pointer.js";
import { changed, items, selectedItem, state } from "./state.js";
import { fit, inPicture, middle, pan, reveal, view, zoom } from "./viewport.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = {
  "+": "zoomIn",
  "=": "zoomIn",
  "-": "zoomOut",
  0: "fit",
  "?": "help",
  ".": "selectNext",
  ",": "selectPrevious",
  b: "newBox",
  d: "drawTool",
  i: "otherTool",
  k: "otherTool",
  h: "panTool",
  delete: "remove",
  backspace: "remove",
  escape: "deselect",
  enter: "confirm",
  n: "nothing",
  a: "accept",
  w: "why",
  o: "original",
};
let run = 0; // names a series of steps of one box, which is undone as one

const anywhere = {
  undo,
  redo,
  previous: () => step(-1),
  next: () => step(1),
  help: () => $("#help").showModal(),
  drawTool: () => changed({ tool: "draw" }),
  otherTool: () => changed({ tool: state.tool === "other" ? "draw" : "other" }),
  panTool: () => changed({ tool: state.tool === "pan" ? "draw" : "pan" }),
};

const onPicture = {
  zoomIn: () => zoom(1.4),
  zoomOut: () => zoom(1 / 1.4),
  fit,
  selectNext: () => cycle(1),
  selectPrevious: () => cycle(-1),
  remove: () => selectedItem() && state.tab.remove(selectedItem()),
  deselect() {
    state.selected = null;
    cancelGesture();
  },
  newBox() {
    const { width, height } = state.picture;
    const half = clamp(50 / view().scale, LEAST_SIDE, Math.min(width, height) / 2);
    const [x, y] = inPicture(middle()).map((at, axis) => clamp(at, half, [width, height][axis] - half));
    changed({ selected: state.tab.draw([x - half, y - half, x + half, y + half]) });
  },
};

function perform(name) {
  run++;
  if (anywhere[name]) anywhere[name]();
  else if (isSettled()) (onPicture[name] ?? state.tab.commands[name])?.();
  else if (name === "confirm" && state.fault) $("#message button").click();
}

function cycle(by) {
  const edges = (item) => item.xyxy ?? item.box.xyxy;
  const all = items().sort((a, b) => edges(a)[0] - edges(b)[0]);
  const at = all.findIndex((item) => item.key === state.selected);
  const item = all.at((at < 0 ? Math.min(by, 0) : at + by) % all.length);
  if (!item) return;
  changed({ selected: item.key });
  reveal(edges(item));
}

function arrow([dx, dy], { shiftKey, altKey }) {
  const item = isSettled() && selectedItem();
  if (item && !item.fixed) {
    const length = Math.max((altKey ? 20 : 2) / view().scale, 0.5);
    const xyxy = dragged(item.box.xyxy, shiftKey ? "se" : "", dx * length, dy * length, state.picture);
    state.tab.reshape(item, xyxy, `keys ${run}`);
  } else if (shiftKey && state.picture) pan(-60 * dx, -60 * dy);
  else perform(dx + dy < 0 ? "previous" : "next");
}

addEventListener("keydown", (event) => {
  const [key, { target }] = [event.key.toLowerCase(), event];
  const typing = target.matches("input:not([type]), select") || (target.type === "range" && event.key in ARROWS);
  const pressing = target.matches("button, [type=checkbox]") && (key === "enter" || key === " ");
  if (!state.tab || typing || pressing || $("dialog[open]")) return;
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z" && key !== "y") return;
    perform(key === "y" || event.shiftKey ? "redo" : "undo");
  } else if (event.key in ARROWS) arrow(ARROWS[event.key], event);
  else if (event.altKey) return;
  else if (key === " ") holdSpace(true);
  else if (/^[1-9]$/.test(key)) state.tab.digit?.(Number(key));
  else if (!Object.hasOwn(KEYS, key)) return;
  else if (!event.repeat || !["enter", "n"].includes(key)) perform(KEYS[key]); // a held key confirms nothing unseen
  event.preventDefault();
});
addEventListener("keyup", (event) => event.key === " " && holdSpace(false));
addEventListener("blur", () => holdSpace(false));
addEventListener("pointerdown", () => run++);

// After a click, Enter must confirm the picture, and not press that button again.
addEventListener("click", (event) => {
  if (event.detail && document.activeElement.matches("button") && !$("dialog[open]")) $("#stage").focus();
});
addEventListener("change", (event) => event.target.matches("select") && !$("dialog[open]") && $("#stage").focus());
for (const dialog of $$("dialog")) dialog.addEventListener("close", () => $("#stage").focus());
for (const button of $$("[data-do]")) button.onclick = () => perform(button.dataset.do);
for (const button of $$("[data-tool]")) button.onclick = () => changed({ tool: button.dataset.tool });
