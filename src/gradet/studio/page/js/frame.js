// Everything around the stage that both tabs share: the header, the tools, the hint, the footer, and bad news.

import { Unreachable } from "./api.js";
import { $, $$, count, element, fill } from "./dom.js";
import { canRedo, canUndo } from "./history.js";
import { discard, outbox, pending } from "./outbox.js";
import { advance, reloadSheet, step } from "./pictures.js";
import { isPanning } from "./pointer.js";
import { state, watch } from "./state.js";
import { view } from "./viewport.js";

function drawSaving() {
  const waiting = pending().length;
  const error = waiting ? outbox.error : null;
  const [mark, word] = error ? ["failed", "Not saved"] : waiting ? ["saving", "Saving…"] : ["saved", "Saved"];
  $("#saved").dataset.state = mark;
  fill($("#saved"), word, () => [word]);
  const stopped = state.offline || error instanceof Unreachable;
  const unsaved = `${count(waiting, "edit is", "edits are")} not saved`;
  const text = stopped
    ? `The studio has stopped. ${waiting ? `${unsaved}, but kept in this browser.` : "All your work is saved."} ` +
      "Start it again, and open its new address."
    : error && `${unsaved}: ${error.message}. The studio keeps trying, and this browser keeps the edits.`;
  $("#trouble").hidden = !text;
  fill($("#trouble p"), text, () => [text]);
  $("#discard").hidden = stopped;
}

function drawMessage() {
  const message = !state.order.length
    ? [
        "There are no pictures here yet",
        `Put some photos in ${state.folder.path}, or start the studio on another folder. JPEG, PNG, WebP, TIFF and most other formats work.`,
        "Look again",
        () => location.reload(),
      ]
    : state.fault && ["This picture cannot be shown", state.fault, "Skip it", () => advance() || step(1)];
  $("#message").hidden = !message;
  if (!message) return;
  ["h2", "p", "button"].forEach((tag, n) => fill($(`#message ${tag}`), message[n], () => [message[n]]));
  $("#message button").onclick = message[3];
}

function drawFooter() {
  const { picture, tab } = state;
  const absent =
    tab.prepare && state.order.length && !state.fault ? { hint: ["", "Looking for the most doubtful pictures…"] } : {};
  const {
    hint = [],
    first = false,
    badge = ["", ""],
    action = "Confirm",
    waiting = true,
  } = picture ? tab.guide() : absent;
  const line = () => [element("span", {}, hint[0] && element("b", {}, hint[0], " "), hint[1])];
  fill($("#hint"), hint, line);
  $("#hint").classList.toggle("first", first);
  Object.assign($("#name"), { textContent: state.name ?? "", title: state.name ?? "" });
  Object.assign($("#state"), { textContent: badge[0], className: `badge ${badge[1]}` });
  fill($("#confirm"), action, () => [action]);
  $("#zoom").textContent = picture ? `${Math.round(100 * view().scale)}%` : "";
  const at = state.order.indexOf(state.name);
  const enabled = { undo: canUndo(), redo: canRedo(), previous: at > 0, next: at < state.order.length - 1, help: true };
  enabled.confirm = !waiting;
  for (const button of $$("[data-do]")) button.disabled = !(enabled[button.dataset.do] ?? picture);
}

function drawNotes() {
  const { skippedLinks } = state.folder;
  const links =
    skippedLinks && `${count(skippedLinks, "link leads", "links lead")} out of the folder. The studio follows none.`;
  const notes = [links, ...state.status.notes].filter(Boolean);
  $("#notes").hidden = !notes.length;
  fill($("#notes summary"), notes.length, () => [`${count(notes.length, "thing was", "things were")} left out`]);
  fill($("#notes ul"), notes, () => notes.map((note) => element("li", {}, note)));
}

watch(() => {
  for (const tab of $$("[role=tab]")) tab.ariaSelected = tab.id === `tab-${state.tab.name}`;
  for (const button of $$("[data-tool]")) button.ariaPressed = button.dataset.tool === state.tool;
  $("#stage").dataset.panning = isPanning();
  drawSaving();
  drawMessage();
  drawFooter();
  drawNotes();
});

$("#discard").onclick = async () => {
  if (confirm("Discard the edits that could not be saved?")) await discard().then(reloadSheet);
};

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("gradet:theme") ?? "";
$("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("gradet:theme", (root.dataset.theme = wanted === system ? "" : wanted));
};
