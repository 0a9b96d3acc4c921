// Making nodes. A string always becomes a text node.
import {t} from "./strings.js";

export const byId = id => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map(tag => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#icon-${name}`);
  svg.setAttribute("class", "icon");
  svg.append(use);
  return svg;
}

// `name` is that of its label and its class.
export function iconButton(name, onclick, picture = name) {
  const button = element("button", {className: `quiet ${name}`, title: t(name), onclick}, icon(picture));
  button.setAttribute("aria-label", t(name));
  return button;
}

export const textButton = (name, onclick) => element("button", {className: name, onclick}, t(name));

// Browsers have no navigator.clipboard on plain http, which is how a phone reaches the server.
function copy(text) {
  const field = element("textarea", {className: "offscreen", value: text, readOnly: true});
  document.body.append(field);
  field.select();
  field.setSelectionRange(0, text.length);
  const copied = document.execCommand("copy");
  field.remove();
  return copied;
}

export function copyButton(getText) {
  const button = iconButton("copy", () => {
    if (!copy(getText())) return notify(t("copyRefused"));
    button.focus();
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}

export function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], {type}));
  element("a", {href, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// A notice takes the place of the last one on its topic. No text only removes that.
export function notify(text, topic = text) {
  const old = [...byId("notices").children].find(notice => notice.topic === topic);
  if (old?.textContent === text) return;
  old?.remove();
  if (!text) return;
  const notice = element("div", {topic}, element("p", {}, text), iconButton("close", () => notice.remove()));
  byId("notices").append(notice);
}

// A phone's keyboard has no Shift+Enter, so there Enter starts a line.
const isTouchScreen = () => matchMedia("(hover: none) and (pointer: coarse)").matches;

export function onEnter(field, action) {
  field.addEventListener("keydown", event => {
    // Safari ends an input method's composition first, and leaves only the key code to tell.
    const composing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || composing) return;
    if (field.localName === "textarea" && isTouchScreen() && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    action();
  });
}

export function fitHeight(field) {
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}
