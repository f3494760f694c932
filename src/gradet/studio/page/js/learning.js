// The panels on the proposals: where they come from, their threshold, and how good they are.

import { $, count, element, fill, shape } from "./dom.js";
import { changed, state, watch } from "./state.js";

let chosen = null; // the user's threshold
let suggested = { name: null, value: 0 };

/** The suggested one holds for a whole picture, so that proposals do not come and go by themselves. */
export function threshold() {
  if (suggested.name !== state.picture?.name) suggested = { name: state.picture?.name, value: state.status.threshold };
  return chosen ?? suggested.value;
}

function source({ proposer, examples, ready, confirmed }) {
  if (!proposer) return "They start with your first box.";
  if (!ready) return "Getting ready. The very first start takes about a minute.";
  if (examples) return `From a model of ${count(examples, "example")}.`;
  return `Lookalikes of your boxes${confirmed ? "" : ", until you confirm a picture"}.`;
}

function chart(course) {
  const points = course.map((value, n) => `${(100 * n) / (course.length - 1)},${100 - 100 * value}`).join(" ");
  const attributes = { class: "course", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  const title = shape("title", {}, "The F1 score, from the first picture to the latest");
  return shape(
    "svg",
    attributes,
    title,
    shape("polygon", { points: `0,100 ${points} 100,100` }),
    shape("polyline", { points }),
  );
}

function judgement(quality) {
  if (!quality)
    return [element("p", {}, "Each picture that you confirm tests the proposals, before gradet learns from it.")];
  const { pictures, objects, hits, alarms, course, levelled } = quality;
  const figure = (part, whole, text) =>
    element("div", {}, element("b", {}, whole ? `${Math.round((100 * part) / whole)}%` : "–"), text);
  const good = 2 * hits >= 0.8 * (objects + hits + alarms);
  const [kind, verdict] = !levelled
    ? ["", course.length < 10 ? "Early days. Keep labelling." : "More labels may still help."]
    : good
      ? ["good", "More labels have stopped helping. It is time to save the model."]
      : [
          "warn",
          "More labels have stopped helping. Check that your boxes are tight and alike, or split the class by its looks.",
        ];
  return [
    element(
      "div",
      { className: "figures" },
      figure(hits, objects, "of objects found"),
      figure(hits, hits + alarms, "of proposals right"),
    ),
    course.length > 2 && chart(course),
    element("p", { className: `verdict ${kind}` }, verdict),
    element(
      "small",
      {},
      `On the last ${count(pictures, "picture")}, before you corrected ${pictures > 1 ? "them" : "it"}.`,
    ),
  ];
}

watch(() => {
  if (state.tab.name !== "teach") return;
  const { status, searchFault } = state;
  const failure =
    status.failure && `Training failed: ${status.failure}. Your labels are safe, and it tries again when they change.`;
  const trouble = failure || (searchFault && !state.offline && `No proposals here: ${searchFault}.`);
  fill($("#failure"), trouble, () => [trouble]);
  $("#source").textContent = source(status);
  $("#training").hidden = !status.training;
  $("#threshold").value = threshold();
  $("#threshold-value").textContent = `${Math.round(100 * threshold())}%`;
  $("#automatic").ariaPressed = chosen === null;
  fill($("#quality"), status.quality, () => judgement(status.quality));
});

$("#threshold").oninput = ({ target }) => {
  chosen = target.valueAsNumber;
  changed();
};
$("#automatic").onclick = () => {
  chosen = chosen === null ? threshold() : null;
  changed();
};
