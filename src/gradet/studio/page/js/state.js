// What the page shows. Whoever changes it calls `changed`, and every view then draws itself.

export const state = {
  folder: null,
  tab: null, // teach.js or blur.js
  status: null, // the tab's, from the server
  order: [], // the pictures' names, as listed
  marks: new Map(), // for a name, its number of boxes and whether it is confirmed
  name: null,
  picture: null, // {name, width, height, image}, once it is loaded
  fault: null, // why it cannot be shown
  sheet: { boxes: [], confirmed: false },
  found: null, // its proposals or covers, or null while they are looked for
  searchFault: null,
  selected: null, // an item's key
  drag: null, // {key, xyxy}, while a box is drawn, moved or resized
  tool: "draw",
  offline: false,
};

const views = [];

export const watch = (view) => views.push(view);

export function changed(changes = {}) {
  Object.assign(state, changes);
  if (state.tab) for (const view of views) view();
}

/** The boxes on the stage: {key, kind, box, tag, colour, fixed}. */
export const items = () => (state.picture ? state.tab.items() : []);
export const selectedItem = () => items().find((item) => item.key === state.selected);
