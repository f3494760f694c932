// Drawing the picture, its boxes and the selected box's menu.

import { area, clamp } from "./boxes.js";
import { $, element, fill, icon } from "./dom.js";
import { address } from "./api.js";
import { fetchImage, release } from "./images.js";
import { changed, items, state, watch } from "./state.js";
import { view } from "./viewport.js";

const SIDES = ["n", "e", "s", "w", "nw", "ne", "se", "sw"];
const [stage, sheet, menu] = [$("#stage"), $("#sheet"), $("#menu")];
let layer = { url: null, name: null, image: null }; // a sharper or a covered version of the picture

/** The quick image stays on screen until a better one has come. */
function drawPicture({ name, width, image }, scale) {
  const sharp = width > image.naturalWidth && scale * width > 1.2 * image.naturalWidth;
  const given = { picture: name, detail: sharp ? "full" : "screen" };
  const url = state.tab.imageAddress?.(given) ?? (sharp ? address("image", given) : null);
  if (url !== layer.url) {
    const kept = url && layer.name === name ? layer.image : null;
    if (layer.image && !kept) release(layer.image);
    const mine = (layer = { url, name, image: kept });
    const arrived = (better) => {
      if (mine !== layer) return release(better);
      if (mine.image) release(mine.image);
      mine.image = better;
      changed();
    };
    if (url) fetchImage(url).then(arrived, () => {});
  }
  const shown = layer.image ?? image;
  if ($("#picture").firstChild !== shown) $("#picture").replaceChildren(shown);
  sheet.dataset.name = name;
}

function drawBox(item) {
  const { width, height } = state.picture;
  const [left, top, right, bottom] = item.xyxy;
  const box = element("div", { className: `box ${item.kind}`, item });
  Object.assign(box.style, {
    left: `${(100 * left) / width}%`,
    top: `${(100 * top) / height}%`,
    width: `${(100 * (right - left)) / width}%`,
    height: `${(100 * (bottom - top)) / height}%`,
    rotate: item.angle ? `${item.angle}rad` : "",
  });
  if (item.colour) box.style.setProperty("--colour", item.colour);
  box.classList.toggle("at-top", top < height / 200);
  box.classList.toggle("has-rivals", Boolean(item.rivals));
  box.classList.toggle("selected", item.selected);
  if (item.tag) {
    const score =
      item.box?.score !== undefined && element("span", { className: "score" }, `${Math.round(100 * item.box.score)}%`);
    const onclick = () => state.tab.remove(item);
    const options = { title: "Reject", ariaLabel: "Reject this proposal", tabIndex: -1, onclick };
    const reject = item.kind === "proposal" && element("button", options, icon("cross"));
    box.append(element("div", { className: "tag" }, element("span", { className: "class" }, item.tag), score, reject));
  }
  for (const side of item.selected && !item.fixed ? SIDES : []) {
    box.appendChild(element("div", { className: "handle" })).dataset.side = side;
  }
  return box;
}

function drawMenu(item, { scale, x, y } = {}) {
  menu.hidden = !item || state.drag !== null;
  if (menu.hidden) return;
  fill(menu, [item.key, state.status.classes?.map(([name]) => name)], () => state.tab.menu(item));
  const [left, top, right, bottom] = item.xyxy.map((edge, index) => edge * scale + (index % 2 ? y : x));
  const below = bottom + 14 + menu.offsetHeight < stage.clientHeight;
  const across = clamp((left + right - menu.offsetWidth) / 2, 6, stage.clientWidth - menu.offsetWidth - 6);
  const down = clamp(below ? bottom + 14 : top - menu.offsetHeight - 26, 6, stage.clientHeight - menu.offsetHeight - 6);
  Object.assign(menu.style, { left: `${across}px`, top: `${down}px` });
}

watch(() => {
  sheet.hidden = !state.picture;
  if (!state.picture) return drawMenu();
  const [{ picture, drag }, place] = [state, view()];
  const pixels = {
    left: place.x,
    top: place.y,
    width: picture.width * place.scale,
    height: picture.height * place.scale,
  };
  for (const [name, value] of Object.entries(pixels)) sheet.style[name] = `${value}px`;
  sheet.classList.toggle("magnified", place.scale > 8);
  drawPicture(picture, place.scale);

  const shown = [...items(), ...(drag && !drag.key ? [{ ...state.tab.sketch(), xyxy: drag.xyxy }] : [])]
    .map((item) => ({
      ...item,
      xyxy: drag?.key && drag.key === item.key ? drag.xyxy : (item.xyxy ?? item.box.xyxy),
      selected: item.key === state.selected,
    }))
    .sort((a, b) => area(b.xyxy) - area(a.xyxy)); // small boxes lie on top, where they can be reached
  fill($("#boxes"), [picture.name, shown], () => shown.map(drawBox));
  drawMenu(
    shown.find((item) => item.selected),
    place,
  );
});
