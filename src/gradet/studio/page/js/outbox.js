// Changes on their way to the disk. Each stays in the browser's storage until the server has written it, and any tab
// on the same folder sends it, so neither a closed tab nor a restarted studio loses one.

import { post, Unreachable } from "./api.js";
import { changed, state } from "./state.js";

const RETRY = 1500; // ms
const unstored = new Map(); // those for which the browser had no room
let lastTime = 0;
let retry;

export const outbox = { error: null, onSaved: () => {} };

const prefix = () => `gradet:${state.folder.id}:change:`;

export function pending() {
  const stored = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
  const changes = stored.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  return [...changes, ...unstored.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
}

export function send(change) {
  lastTime = Math.max(Date.now(), lastTime + 1);
  const entry = { ...change, id: `${lastTime}-${crypto.randomUUID()}` };
  try {
    localStorage.setItem(prefix() + entry.id, JSON.stringify(entry));
  } catch {
    unstored.set(entry.id, entry);
  }
  return flush();
}

function forget({ id }) {
  localStorage.removeItem(prefix() + id);
  unstored.delete(id);
}

/** Sends what waits, in order. A change that fails holds back only the later ones of the same pictures. */
export async function flush() {
  await navigator.locks.request(prefix(), async () => {
    const blocked = new Set();
    let error = null;
    for (const change of pending()) {
      const pictures = change.edits.map((edit) => edit.picture);
      try {
        if (pictures.some((name) => blocked.has(name))) throw error;
        await post("change", change);
        forget(change);
      } catch (failure) {
        error ??= failure;
        if (failure instanceof Unreachable) break;
        for (const name of pictures) blocked.add(name);
      }
    }
    outbox.error = error;
  });
  clearTimeout(retry);
  if (outbox.error) retry = setTimeout(flush, RETRY);
  else outbox.onSaved();
  changed();
}

export function discard() {
  pending().forEach(forget);
  return flush();
}

addEventListener("beforeunload", (event) => {
  if (outbox.error || unstored.size) event.preventDefault();
});
