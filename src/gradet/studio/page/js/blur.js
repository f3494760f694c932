// The Blur tab: the covers that were found, and the user's corrections to them.

import { address, post } from "./api.js";
import { keyOf, makeBox, reframed, shareInside } from "./boxes.js";
import { $, count, element, icon, toast } from "./dom.js";
import { edit } from "./history.js";
import { advance, refresh } from "./pictures.js";
import { changed, state, watch } from "./state.js";

const [COVER, PERSON, REMOVED] = ["cover", "person", "no cover"];
const TAGS = { [COVER]: "cover", [PERSON]: "kept", [REMOVED]: "removed" };
const HEAD_START = 3000; // ms
let original = false;

const keptRegions = () => state.sheet.boxes.filter((box) => box.label !== COVER);

/** A turned cover as an upright box and an angle. */
function coverItem(box, index) {
  const [[x0, y0], [x1, y1], [x2, y2]] = box.corners;
  const [x, y] = [(x0 + x2) / 2, (y0 + y2) / 2];
  const [across, down] = [Math.hypot(x1 - x0, y1 - y0) / 2, Math.hypot(x2 - x1, y2 - y1) / 2];
  const place = { xyxy: [x - across, y - down, x + across, y + down], angle: Math.atan2(y1 - y0, x1 - x0) };
  return { key: `found ${index}`, kind: box.doubtful ? "doubtful" : "sure", box, fixed: true, ...place };
}

function leave(item, label) {
  state.selected = null;
  const others = state.found.filter(
    (box) => String(box.xyxy) !== String(item.box.xyxy) && !box.kept && shareInside(box.xyxy, item.box.xyxy) > 0.5,
  );
  edit({ add: [makeBox(item.box.xyxy, label)] });
  if (others.length)
    toast(`That also removed ${count(others.length, "cover")} inside it. Draw a cover over what must stay hidden.`);
}

export const blur = {
  name: "blur",
  done: "checked",
  markText: ({ boxes, confirmed }) => (confirmed ? "" : `${boxes} ?`),
  // What is kept depends on the corrections on disk.
  searcher: () => JSON.stringify([state.status.ownModel, state.status.edits]),

  /** Gives the search a head start, so that the first picture is a doubtful one. */
  async prepare() {
    await post("blur/start");
    const until = performance.now() + HEAD_START;
    while (state.tab === blur && state.status.searched < state.order.length && performance.now() < until) {
      await new Promise((resolve) => setTimeout(resolve, 150));
      await refresh();
    }
  },

  imageAddress(given) {
    const { style, ownModel, edits } = state.status;
    return original || !state.found ? undefined : `${address("blur/image", given)}&as=${style}-${ownModel}-${edits}`;
  },

  items() {
    const own = (box) => ({
      key: keyOf(box),
      kind: box.label === COVER ? "added" : "kept",
      box,
      tag: TAGS[box.label],
      eager: true,
    });
    return [...(state.found ?? []).map(coverItem).filter((item) => !item.box.kept), ...state.sheet.boxes.map(own)];
  },

  sketch: () => ({ kind: state.tool === "other" ? "kept" : "added" }),

  draw(xyxy) {
    const box = makeBox(xyxy, state.tool === "other" ? PERSON : COVER);
    state.tool = "draw"; // to uncover by mistake is worse than to cover by mistake
    edit({ add: [box] });
    return keyOf(box);
  },

  reshape(item, xyxy, run) {
    const box = reframed(item.box, xyxy);
    state.selected = keyOf(box);
    edit({ add: [box], remove: [item.box] }, run);
  },

  remove: (item) => (item.fixed ? leave(item, REMOVED) : edit({ remove: [item.box] })),

  menu(item) {
    const button = (picture, text, onclick) => element("button", { onclick }, icon(picture), text);
    return [
      item.fixed && button("person", "Keep this person", () => leave(item, PERSON)),
      button(item.kind === "kept" ? "undo" : "bin", item.kind === "kept" ? "Cover again" : "Remove the cover", () =>
        blur.remove(item),
      ),
    ];
  },

  commands: {
    original() {
      original = !original;
      changed();
    },
    confirm() {
      if (blur.guide().waiting) return;
      edit({ confirmed: true });
      if (!advance()) toast("Every picture is checked. You can write the copies now.");
    },
  },

  guide() {
    const { confirmed, boxes } = state.sheet;
    let hint = ["Is anyone still visible?", "Drag to add a cover. Select one to remove it, or to keep that person."];
    if (state.searchFault) hint = ["This picture could not be searched:", state.searchFault];
    else if (!state.found) hint = ["", "Looking for faces…"];
    else if (state.tool === "other") hint = ["Drag around a person who may be seen.", "Faces inside stay uncovered."];
    else if (original) hint = ["This is the original.", "The copy will be covered inside the outlines."];
    else if (!state.found.length && boxes.length === keptRegions().length)
      hint = ["No face was found.", "If there is one, drag a cover over it."];
    const badge = confirmed ? ["Checked", "good"] : ["", ""];
    return {
      hint,
      first: !state.status.confirmed,
      badge,
      action: confirmed ? "Next" : "Looks right, next",
      waiting: !state.found,
    };
  },
};

watch(() => {
  if (state.tab !== blur) return;
  const [{ searched, style, ownModel, hasModel }, all] = [state.status, state.order.length];
  $("#searching").hidden = $("#search-progress").hidden = searched >= all;
  Object.assign($("#search-progress"), { max: all || 1, value: searched });
  const extent =
    searched < all ? `${searched.toLocaleString("en")} of ${count(all, "picture")}` : count(all, "picture");
  $("#searched").textContent = `${extent} searched. The most doubtful come first.`;
  if (document.activeElement !== $("#style")) $("#style").value = style;
  if (document.activeElement !== $("#own-model")) $("#own-model").checked = Boolean(ownModel);
  $("#own-model-row").hidden = !hasModel;
  $("#original").ariaPressed = original;
});

$("#style").onchange = $("#own-model").onchange = async () => {
  await post("blur/settings", { style: $("#style").value, own_model: $("#own-model").checked }).catch((error) =>
    toast(error.message),
  );
  await refresh();
  $("#stage").focus();
};
