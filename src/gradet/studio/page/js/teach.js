// The Teach tab: what its boxes mean, and what editing them does.

import { address } from "./api.js";
import { keyOf, makeBox, overlap, reframed, shareInside } from "./boxes.js";
import { activeClass, chooseClass, classNames, colourOf } from "./classes.js";
import { $, count, element, icon, toast } from "./dom.js";
import { edit } from "./history.js";
import { threshold } from "./learning.js";
import { advance, isSettled } from "./pictures.js";
import { changed, selectedItem, state } from "./state.js";

// LabelMe's own names for a region to ignore, and for a shape that is no object.
const [REGION, REJECTED] = ["__ignore__", "_background_"];
const REACTION = 400; // ms; proposals that came more lately than this have not been seen
let earlier = { until: 0, name: null, found: [] };

const isRejection = (box) => box.label === REJECTED;
const labels = () => state.sheet.boxes.filter((box) => !isRejection(box) && !box.ignored);
const asLabel = (box, label = box.label) => makeBox(box.xyxy, label, false, box.keypoints);

/** Marks a place as settled, so that nothing is proposed there again. */
const rejection = (item) => (state.sheet.confirmed || item.kind === "region" ? [] : [makeBox(item.box.xyxy, REJECTED)]);

function proposals(found = state.found) {
  const settles = (box, { xyxy }) => (box.ignored ? shareInside(xyxy, box.xyxy) > 0.5 : overlap(xyxy, box.xyxy) > 0.4);
  const isOpen = (proposal) =>
    proposal.score >= threshold() && !state.sheet.boxes.some((box) => settles(box, proposal));
  return state.sheet.confirmed ? [] : (found ?? []).filter(isOpen);
}

function replace(item, box, run) {
  state.selected = keyOf(box);
  if (item.kind === "proposal") edit({ add: [box, ...rejection(item)] }, run);
  else edit({ add: [box], remove: [item.box] }, run);
}

function finish(add, remove) {
  edit({ add, remove, confirmed: true });
  if (!advance()) toast("Every picture is confirmed. You can save the model now.");
}

function why() {
  const item = selectedItem();
  if (item?.kind !== "label") return;
  const [dialog, frame] = [$("#why"), $("#why iframe").cloneNode()];
  $(".busy", dialog).hidden = false;
  frame.onload = () => ($(".busy", dialog).hidden = true);
  frame.src = address("teach/explain", { picture: state.name, box: item.box, threshold: threshold() });
  $("iframe", dialog).replaceWith(frame);
  dialog.showModal();
}

export const teach = {
  name: "teach",
  done: "confirmed",
  markText: ({ boxes }) => String(boxes),
  searcher: () => (state.sheet.confirmed ? null : state.status.proposer),

  beforeFound() {
    earlier = { until: performance.now() + REACTION, name: state.name, found: state.found };
  },

  items() {
    const rivals = classNames().length > 1;
    const of = (box, kind, key) => ({
      key,
      kind,
      box,
      tag: box.label,
      colour: colourOf(box.label),
      eager: kind === "label",
      rivals,
    });
    return [
      ...state.sheet.boxes
        .filter((box) => box.ignored)
        .map((box) => ({ key: keyOf(box), kind: "region", box, tag: "ignored" })),
      ...labels().map((box) => of(box, "label", keyOf(box))),
      ...proposals().map((box) => of(box, "proposal", `proposal ${keyOf(box)}`)),
    ];
  },

  sketch: () => (state.tool === "other" ? { kind: "region" } : { kind: "label", colour: colourOf(activeClass()) }),

  draw(xyxy) {
    const box = state.tool === "other" ? makeBox(xyxy, REGION, true) : makeBox(xyxy, activeClass());
    edit({ add: [box] });
    return keyOf(box);
  },

  reshape: (item, xyxy, run) => replace(item, reframed(item.box, xyxy), run),

  remove(item) {
    state.selected = null;
    edit({ add: rejection(item), remove: item.kind === "proposal" ? [] : [item.box] });
  },

  /** Chooses a class, for the selected box too. */
  digit(number) {
    const [name, item] = [classNames()[number - 1], isSettled() && selectedItem()];
    if (name === undefined) return;
    if (item && item.kind !== "region" && item.box.label !== name) replace(item, asLabel(item.box, name));
    chooseClass(name);
  },

  menu(item) {
    const button = (picture, text, onclick) => element("button", { onclick }, picture && icon(picture), text);
    const options = classNames().map((name) => element("option", { selected: name === item.box.label }, name));
    const onchange = ({ target }) => teach.digit(target.selectedIndex + 1);
    return [
      item.kind !== "region" && options.length > 1 && element("select", { ariaLabel: "Class", onchange }, ...options),
      item.kind === "label" && button(null, "Why was this missed?", why),
      item.kind === "proposal" && button("check", "Accept", teach.commands.accept),
      button(item.kind === "proposal" ? "cross" : "bin", item.kind === "proposal" ? "Reject" : "Delete", () =>
        teach.remove(item),
      ),
    ];
  },

  commands: {
    why,
    accept() {
      const item = selectedItem();
      if (item?.kind === "proposal") edit({ add: [asLabel(item.box)] });
      changed({ selected: null });
    },
    confirm() {
      if (teach.guide().waiting) return;
      // Only proposals that the user can have seen become labels.
      const replaced = earlier.found && earlier.name === state.name && performance.now() < earlier.until;
      const seen = replaced ? proposals(earlier.found) : proposals();
      if (JSON.stringify(seen) !== JSON.stringify(proposals()))
        return toast("New proposals have just come. Have a look, and confirm again.");
      finish(
        seen.map((box) => asLabel(box)),
        state.sheet.boxes.filter(isRejection),
      );
    },
    nothing() {
      const drawn = labels().length;
      finish(
        [],
        state.sheet.boxes.filter((box) => !box.ignored),
      );
      if (drawn) toast(`Removed ${count(drawn, "box", "boxes")} from that picture. Undo brings them back.`);
    },
  },

  /** What to tell the user about this picture. */
  guide() {
    const [drawn, open, { confirmed }, { status }] = [labels().length, proposals().length, state.sheet, state];
    // Enter confirms an empty picture only once gradet, too, has found nothing in it.
    const waiting = (state.found === null || !status.proposer) && !drawn && !confirmed;
    const first = !status.confirmed && !confirmed;
    const action = open
      ? `Accept ${open} and next`
      : confirmed
        ? "Next"
        : drawn || waiting
          ? "Confirm and next"
          : "Confirm as empty";
    let hint = ["", "Draw any other object, then confirm. Select a box to see why gradet missed it."];
    if (state.tool === "other")
      hint = ["Drag over what is unclear.", "It will count neither as object nor as background."];
    else if (confirmed) hint = ["", `Confirmed, with ${count(drawn, "box", "boxes")}. You can still change it.`];
    else if (open)
      hint = ["Dashed boxes are proposals.", "Reject wrong ones with ×, draw what is missing, then accept."];
    else if (first && !drawn && !status.proposer)
      hint = ["Drag a box around something that gradet should find.", "It proposes the rest as it learns."];
    else if (first)
      hint = ["Box every one in this picture, then confirm.", "What has no box is learned as background."];
    else if (waiting && status.proposer) hint = ["", "Looking…"];
    else if (!drawn && !waiting)
      hint = ["Nothing found.", "Draw what it missed, or confirm that there is nothing here."];
    const badge = confirmed ? ["Confirmed", "good"] : drawn ? ["Not confirmed", "warn"] : ["", ""];
    return { hint, first, badge, action, waiting };
  },
};
