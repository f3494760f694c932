// Making changes, and taking them back. A change is {edits, add, remove}: of pictures, and of the list of classes.

import { applied, keyOf, reversed } from "./boxes.js";
import { toast } from "./dom.js";
import { send } from "./outbox.js";
import { open, touched } from "./pictures.js";
import { changed, state } from "./state.js";

const stacks = {};
const own = () => (stacks[state.tab.name] ??= { done: [], undone: [] });

export const canUndo = () => own().done.length > 0;
export const canRedo = () => own().undone.length > 0;

function perform(change) {
  for (const edit of change.edits) if (edit.picture === state.picture?.name) state.sheet = applied(state.sheet, edit);
  touched(change.edits.map((edit) => edit.picture));
  const sent = send({ ...change, tab: state.tab.name });
  changed();
  return sent;
}

/** Changes in a row with the same `run`, such as the steps of an arrow key, are undone together. */
export function commit(change, run) {
  const { done, undone } = own();
  undone.length = 0;
  if (run && done.at(-1)?.run === run) done.at(-1).changes.push(change);
  else done.push({ run, changes: [change] });
  return perform(change);
}

/** Edits the open picture. */
export function edit({ add = [], remove = [], confirmed }, run) {
  const staying = new Set(state.sheet.boxes.map(keyOf));
  for (const box of remove) staying.delete(keyOf(box));
  add = add.filter((box) => !staying.has(keyOf(box)));
  if (confirmed === state.sheet.confirmed) confirmed = undefined;
  if (add.length || remove.length || confirmed !== undefined) {
    commit({ edits: [{ picture: state.picture.name, add, remove, confirmed }] }, run);
  }
}

function replay(changes, word) {
  state.selected = null;
  changes.forEach(perform);
  const [{ edits, add, remove }] = changes;
  if (add || remove) toast(`${word} the change of classes`);
  else if (edits[0].picture !== state.name) open(edits[0].picture);
}

export function undo() {
  const step = own().done.pop();
  if (!step) return;
  own().undone.push({ changes: step.changes });
  const opposite = ({ edits, add, remove }) => ({ edits: edits.map(reversed), add: remove, remove: add });
  replay(step.changes.map(opposite).reverse(), "Undid");
}

export function redo() {
  const step = own().undone.pop();
  if (!step) return;
  own().done.push(step);
  replay(step.changes, "Redid");
}
