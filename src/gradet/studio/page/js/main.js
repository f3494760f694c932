// Starts the page. The modules that are imported only by name draw themselves whenever the state changes.

import { get } from "./api.js";
import { blur } from "./blur.js";
import "./commands.js";
import { $, toast } from "./dom.js";
import "./frame.js";
import "./jobs.js";
import { flush, outbox } from "./outbox.js";
import { openTab, refresh } from "./pictures.js";
import "./stage.js";
import { state } from "./state.js";
import "./strip.js";
import { teach } from "./teach.js";

const POLL = 600; // ms
const tabs = { teach, blur };

/** The tab and picture that were open before a reload. */
function remembered() {
  try {
    const [tab, name] = JSON.parse(decodeURIComponent(location.hash.slice(1)));
    return [tab === "blur" ? blur : teach, name];
  } catch {
    return [teach];
  }
}

for (const [name, tab] of Object.entries(tabs)) {
  $(`#tab-${name}`).onclick = () => tab !== state.tab && openTab(tab).catch((error) => toast(error.message));
}

state.folder = await get("folder");
Object.assign($("#folder"), { textContent: state.folder.name, title: state.folder.path });
document.title = `${state.folder.name} · gradet studio`;
await flush(); // what an earlier tab could not save
await openTab(...remembered());
outbox.onSaved = refresh;
$("#stage").focus();

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL));
  if (!document.hidden) await refresh();
}
