// Opening a picture, and keeping its boxes, its proposals and the panels in step with the server.

import { get, post, Unreachable } from "./api.js";
import { applied } from "./boxes.js";
import { isReady, load } from "./images.js";
import { pending } from "./outbox.js";
import { changed, state } from "./state.js";

const finished = new Set(); // confirmed here, though the server's suggestions may not show it yet
const unreadable = new Set();
const ahead = new Map(); // the sheets of pictures that may come next
let suggested = []; // the last suggestions that were fetched ahead
let painting = false; // a picture is about to appear, and other work would only delay it
let visit = 0; // answers for an earlier visit are dropped
let edits = 0;
let searching = false;
let searchedWith;
let refreshes = 0;

/** Notes that some pictures have been edited, so that what was fetched of them is outdated. */
export function touched(names) {
  edits++;
  for (const name of names) ahead.delete(name);
}

/** The sheet on disk, with the edits that have yet to reach it. */
async function fetchSheet(name) {
  const [before, waiting, tab] = [edits, pending(), state.tab.name];
  const sheet = await get(`${tab}/sheet`, { picture: name });
  if (before !== edits) return fetchSheet(name);
  const own = waiting.filter((change) => change.tab === tab).flatMap((change) => change.edits);
  return own.filter((edit) => edit.picture === name).reduce(applied, sheet);
}

export async function open(name) {
  const mine = ++visit;
  finished.delete(`${state.tab.name}/${name}`);
  state.name = name;
  const known = ahead.get(name);
  let shown;
  try {
    const [picture, sheet] = await Promise.all([load(name), known ?? fetchSheet(name)]);
    shown = { picture, sheet, fault: null };
  } catch (error) {
    shown = { picture: null, sheet: { boxes: [], confirmed: false }, fault: error.message };
  }
  if (mine !== visit) return;
  searchedWith = undefined;
  painting = !document.hidden;
  changed({ ...shown, found: null, searchFault: null, selected: null, drag: null });
  history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify([state.tab.name, name]))}`);
  if (painting) await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  painting = false;
  search();
  prefetch();
  if (known) reloadSheet().catch(() => {}); // the next refresh reports a stopped studio
}

/** Whether the picture on the stage is the one that was last asked for, so that keys may act on it. */
export const isSettled = () => state.picture !== null && state.picture.name === state.name;

/** Looks for proposals or covers, if what finds them has changed. One search runs at a time. */
async function search() {
  const [mine, version] = [visit, state.tab.searcher()];
  if (searching || painting || !isSettled() || version === searchedWith) return;
  searching = true;
  let result;
  try {
    const boxes = version === null ? [] : (await get(`${state.tab.name}/found`, { picture: state.name })).boxes;
    result = { found: boxes, searchFault: null };
  } catch (error) {
    result = { found: [], searchFault: error.message };
  }
  searching = false;
  if (mine === visit) {
    if (state.drag) return; // the next refresh tries again
    searchedWith = version;
    state.tab.beforeFound?.();
    changed(result);
  }
  search();
}

const isOpen = (name) => !state.marks.get(name)?.confirmed && !finished.has(`${state.tab.name}/${name}`);
const suggestions = () => state.status.upcoming.filter((name) => name !== state.name && isOpen(name));

function neighbour(step) {
  return state.order[state.order.indexOf(state.name) + step];
}

async function prefetch() {
  if (searching && state.found !== null) return; // the user is waiting for the proposals of a new box
  const mine = visit;
  const [best, second] = suggestions();
  for (const name of [state.picture?.name, best, neighbour(1), second]) {
    if (name === undefined || mine !== visit || painting || unreadable.has(name)) continue;
    try {
      await load(name);
      const sheet = ahead.get(name) ?? (await fetchSheet(name));
      if (mine !== visit) return;
      ahead.set(name, sheet);
      if (name === best || name === second) suggested = [...new Set([name, ...suggested])].slice(0, 3);
    } catch {
      unreadable.add(name); // it is explained when it is opened
    }
  }
}

export function step(by) {
  if (neighbour(by) !== undefined) open(neighbour(by));
}

/** Goes on to the picture that the server suggests. False if none is left. */
export function advance() {
  finished.add(`${state.tab.name}/${state.name}`);
  // A suggestion of a moment ago, which can be shown at once, is better than a wait.
  const next =
    [...suggestions(), ...suggested.filter(isOpen)].find(isReady) ?? suggestions()[0] ?? state.order.find(isOpen);
  if (next !== undefined) open(next);
  return next !== undefined;
}

async function fetchOverview(tab) {
  const { marks, order } = await get(`${tab.name}/overview`);
  return {
    marks: new Map(marks.map(([name, boxes, confirmed]) => [name, { boxes, confirmed }])),
    order: order?.map((index) => state.folder.pictures[index]).filter(Boolean) ?? state.folder.pictures,
  };
}

export async function refresh() {
  const [mine, tab] = [++refreshes, state.tab];
  try {
    const status = await get(`${tab.name}/status`);
    const isNew = status.revision !== state.status.revision;
    const overview = isNew ? await fetchOverview(tab) : {};
    if (mine !== refreshes || tab !== state.tab) return;
    changed({ status, offline: false, ...overview });
    search();
    prefetch();
    if (isNew) await reloadSheet();
  } catch (error) {
    if (error instanceof Unreachable) changed({ offline: true });
  }
}

/** Shows what another tab has done to the open picture. */
export async function reloadSheet() {
  if (!isSettled()) return;
  const mine = visit;
  const sheet = await fetchSheet(state.name);
  if (mine !== visit) return;
  ahead.delete(state.name);
  changed({ sheet });
}

export async function openTab(tab, wanted) {
  const [status, overview] = await Promise.all([get(`${tab.name}/status`), fetchOverview(tab)]);
  visit++;
  ahead.clear();
  suggested = [];
  document.body.dataset.tab = tab.name;
  changed({ tab, status, ...overview, name: null, picture: null, fault: null, tool: "draw" });
  const isWanted = state.order.includes(wanted);
  if (!isWanted) await tab.prepare?.();
  if (tab !== state.tab) return;
  const name = isWanted ? wanted : (state.status.upcoming[0] ?? state.order[0]);
  if (name !== undefined && state.name === null) await open(name);
  await post(`${tab.name}/start`);
}
