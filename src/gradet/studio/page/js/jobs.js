// The dialogs that save the model and the labels, and write the copies.

import { post } from "./api.js";
import { $, count, element, fill, toast } from "./dom.js";
import { flush, pending } from "./outbox.js";
import { refresh } from "./pictures.js";
import { state, watch } from "./state.js";

const JOBS = {
  model: { call: "teach/model", doing: "Training. You can close this and go on working." },
  labels: { call: "teach/labels", doing: "Writing", given: () => ({ format: $("#format").value }) },
  copies: { call: "blur/copies", doing: "Writing. You can close this and go on working." },
};
const running = new Set();

async function start(name, overwrite) {
  await flush();
  if (pending().length) return toast("Some edits are not saved yet, and would be missing.");
  await post(JOBS[name].call, { ...JOBS[name].given?.(), overwrite }).catch((error) => toast(error.message));
  await refresh();
}

function code(text) {
  const onclick = ({ target }) => navigator.clipboard.writeText(text).then(() => (target.textContent = "Copied"));
  return element(
    "div",
    { className: "code" },
    element("pre", {}, text),
    element("button", { className: "chip", onclick }, "Copy"),
  );
}

function outcome(name, { running, error, replaceable, result }) {
  if (running) return [element("span", { className: "busy" }, JOBS[name].doing)];
  if (error) {
    const replace = replaceable && element("button", { onclick: () => start(name, true) }, "Replace it anyway");
    return [element("p", { className: "error" }, `Not saved: ${error}.`), replace];
  }
  if (!result) return [];
  const where = result.copies === undefined ? "Saved as" : `Wrote ${count(result.copies, "copy", "copies")} to`;
  return [
    element("p", { className: "verdict good" }, `${where} ${result.path}`),
    ...result.notes.map((note) => element("p", { className: "verdict warn" }, note)),
    code(result.code),
    result.report &&
      element("details", {}, element("summary", {}, "The training report"), element("pre", {}, result.report)),
  ];
}

watch(() => {
  const [{ jobs, confirmed }, all] = [state.status, state.order.length];
  for (const [name, job] of Object.entries(jobs)) {
    fill($(`#job-${name} .outcome`), job, () => outcome(name, job));
    $(`#job-${name} .start`).disabled = Boolean(job.running) || !(name === "copies" ? all : confirmed);
    if (job.running) running.add(name);
    else if (running.delete(name) && !$("dialog[open]"))
      toast(job.error ? `Not saved: ${job.error}.` : `Saved ${job.result.path}`);
  }
  $("#save-summary").textContent = confirmed
    ? `Both come from the ${count(confirmed, "picture")} that you have confirmed, and from nothing else.`
    : "Confirm a picture first: draw its boxes, and press Enter.";
  $("#copies-summary").textContent =
    confirmed < all
      ? `You have checked ${confirmed.toLocaleString("en")} of ${count(all, "picture")}. The others are covered as found, so a face may be left in them.`
      : "You have checked every picture.";
});

for (const name of Object.keys(JOBS)) $(`#job-${name} .start`).onclick = () => start(name, false);
$("#open-save").onclick = () => $("#save").showModal();
$("#open-copies").onclick = () => $("#copies").showModal();
