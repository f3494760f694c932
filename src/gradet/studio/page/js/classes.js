// The list of classes: choosing, adding, renaming and removing.

import { get } from "./api.js";
import { $, count, element, fill, iconButton, toast } from "./dom.js";
import { commit } from "./history.js";
import { flush } from "./outbox.js";
import { refresh } from "./pictures.js";
import { changed, state, watch } from "./state.js";

const UNNAMED = "object";
const COLOURS = [
  "#3ddc97",
  "#ffc24b",
  "#5cb8ff",
  "#ff8fb1",
  "#c3a2ff",
  "#ff9457",
  "#4fe3e3",
  "#d4e157",
  "#f48fff",
  "#d9b99b",
];
let chosen = null;
let renaming = null;

export const classNames = () => state.status.classes.map(([name]) => name);
export const activeClass = () => (classNames().includes(chosen) ? chosen : (classNames()[0] ?? UNNAMED));
export const colourOf = (name) => COLOURS[Math.max(classNames().indexOf(name), 0) % COLOURS.length];

export function chooseClass(name) {
  chosen = name;
  changed();
}

/** Adds a class, removes one or, given both names, renames one. It is one change, and can be undone. */
async function changeClass(name, newName) {
  try {
    await flush();
    const { pictures } = await get("teach/class", { name, new_name: newName });
    const renamed = (boxes) => (newName === null ? [] : boxes.map((box) => ({ ...box, label: newName })));
    const edits = pictures.map(([picture, boxes]) => ({ picture, remove: boxes, add: renamed(boxes) }));
    const listed = (each) => (each === null ? [] : [each]);
    $("#class-error").textContent = "";
    await commit({ edits, add: listed(newName), remove: listed(name) });
    await refresh();
    if (newName !== null) chooseClass(newName);
    else
      toast(
        `Removed “${name}” and its ${count(pictures.flatMap(([, boxes]) => boxes).length, "box", "boxes")}. Undo brings them back.`,
      );
    return true;
  } catch (error) {
    $("#class-error").textContent = `${error.message}.`;
    return false;
  }
}

const tidy = (text) => text.trim().replace(/\s+/g, " ");

function renameField(name) {
  const input = element("input", { value: name, ariaLabel: `A new name for ${name}` });
  const finish = (newName) => {
    if (renaming === null) return;
    renaming = null;
    if (newName && newName !== name) changeClass(name, newName);
    $("#stage").focus();
    changed();
  };
  input.onblur = () => finish(tidy(input.value));
  input.onkeydown = ({ key }) =>
    key === "Enter" ? finish(tidy(input.value)) : key === "Escape" ? finish() : undefined;
  queueMicrotask(() => input.select());
  return element("li", {}, input);
}

function row([name, boxes], index) {
  if (name === renaming) return renameField(name);
  const rename = () => {
    renaming = name;
    changed();
  };
  const parts = [element("i"), element("span", {}, name), element("small", {}, String(boxes))];
  const options = { className: "choose", title: name, onclick: () => state.tab.digit(index + 1), ondblclick: rename };
  const item = element(
    "li",
    { className: name === activeClass() ? "active" : "" },
    element("button", options, ...parts, index < 9 && element("kbd", {}, String(index + 1))),
    iconButton("pen", `Rename ${name}`, rename),
    iconButton("bin", `Remove ${name}`, () => changeClass(name, null)),
  );
  item.style.setProperty("--colour", colourOf(name));
  return item;
}

watch(() => {
  const { classes } = state.status;
  if (!classes) return;
  fill($("#classes"), renaming ?? [classes, activeClass()], () => classes.map(row));
  $("#add-class input").placeholder = classes.length ? "Add a class" : "Name what to find";
});

$("#add-class").onsubmit = async (event) => {
  event.preventDefault();
  const input = $("#add-class input");
  if (!(await changeClass(null, tidy(input.value)))) return;
  input.value = "";
  $("#stage").focus();
};
