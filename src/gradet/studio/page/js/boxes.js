// Boxes, as {xyxy, label, ignored, keypoints}, and the edits that add and remove them.

export const LEAST_SIDE = 3; // pixels of the picture

export const keyOf = (box) => JSON.stringify([box.xyxy, box.label, Boolean(box.ignored)]);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
const shared = (a, b) => area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
export const overlap = (a, b) => shared(a, b) / (area(a) + area(b) - shared(a, b));
export const shareInside = (a, region) => shared(a, region) / area(a);

/** A box as the server will store it. */
export const makeBox = (xyxy, label, ignored = false, keypoints = undefined) => ({
  xyxy: xyxy.map((edge) => Math.round(edge * 100) / 100),
  label,
  ignored,
  keypoints,
});

/** The same object in another frame. Its keypoints stay where they are in the picture. */
export const reframed = (box, xyxy) => makeBox(xyxy, box.label, box.ignored, box.keypoints);

/** Edges after a drag. `side` holds the compass points that move, or is empty to move the whole box. */
export function dragged([left, top, right, bottom], side, dx, dy, { width, height }) {
  if (!side) {
    dx = clamp(dx, Math.min(-left, 0), Math.max(width - right, 0));
    dy = clamp(dy, Math.min(-top, 0), Math.max(height - bottom, 0));
    return [left + dx, top + dy, right + dx, bottom + dy];
  }
  return [
    side.includes("w") ? clamp(left + dx, 0, right - LEAST_SIDE) : left,
    side.includes("n") ? clamp(top + dy, 0, bottom - LEAST_SIDE) : top,
    side.includes("e") ? Math.max(Math.min(right + dx, width), left + LEAST_SIDE) : right,
    side.includes("s") ? Math.max(Math.min(bottom + dy, height), top + LEAST_SIDE) : bottom,
  ];
}

export function applied(sheet, { add = [], remove = [], confirmed }) {
  const gone = new Set([...add, ...remove].map(keyOf));
  const boxes = [...sheet.boxes.filter((box) => !gone.has(keyOf(box))), ...add];
  return { boxes, confirmed: confirmed ?? sheet.confirmed };
}

/** What undoes an edit. An edit names `confirmed` only if it changes that. */
export const reversed = ({ picture, add, remove, confirmed }) => ({
  picture,
  add: remove,
  remove: add,
  confirmed: confirmed === undefined ? undefined : !confirmed,
});
