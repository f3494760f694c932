// Fetching pictures. Those that may come next are decoded ahead of time.

import { address, get, request } from "./api.js";

const KEPT = 8;
const loaded = new Map();

export async function fetchImage(url) {
  const image = Object.assign(new Image(), { alt: "", draggable: false });
  image.src = URL.createObjectURL(await (await request(url)).blob());
  await image.decode();
  return image;
}

export const release = (image) => URL.revokeObjectURL(image.src);

/** {name, width, height, image}. The image may be smaller than the picture. */
export function load(name) {
  const fetched = async () => {
    const url = address("image", { picture: name, detail: "screen" });
    const [image, [width, height]] = await Promise.all([fetchImage(url), get("size", { picture: name })]);
    return { name, width, height, image };
  };
  const picture = loaded.get(name) ?? fetched();
  loaded.delete(name);
  loaded.set(name, picture);
  picture.then(
    () => (picture.isReady = true),
    () => loaded.delete(name),
  );
  if (loaded.size > KEPT) {
    const [[oldest, dropped]] = loaded;
    loaded.delete(oldest);
    dropped.then(({ image }) => release(image)).catch(() => {});
  }
  return picture;
}

export const isReady = (name) => Boolean(loaded.get(name)?.isReady);
