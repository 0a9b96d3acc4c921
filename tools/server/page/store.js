// Chats and settings in the browser's localStorage, a key for each, so that tabs write past each other.
// docs/chat-page.md has the format.
import {notify} from "./dom.js";
import {t} from "./strings.js";

const VERSION = 1;
const CHAT = "qwenrt.chat.";
const SETTINGS = "qwenrt.settings";

// Chats that the browser would not take, by id. They last as long as the tab.
const unsaved = new Map();

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
export const newChat = () => ({version: VERSION, id: newId(), title: "", updated: 0, start: 0, messages: []});
export const hasUnsaved = () => unsaved.size > 0;

// Even naming localStorage throws where the browser blocks it.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch (error) {
    notify(t(error.name === "QuotaExceededError" ? "storeFull" : "storeBlocked"), "store");
    return null;
  }
}

function parse(json) {
  try {
    return JSON.parse(json);
  } catch {
    return null;
  }
}

const isText = value => typeof value === "string";
const isListOf = (list, isItem) => Array.isArray(list) && list.every(isItem);
const isFile = file => [file?.name, file?.text, file?.encoding].every(isText);
const isQuestion = ({role, files}) => role === "user" && isListOf(files, isFile);
const isAnswer = ({role, reasoning}) => role === "assistant" && isText(reasoning);
const isMessage = (message, index) => isText(message?.content) && (index % 2 ? isAnswer : isQuestion)(message);
const isChat = chat => chat?.version === VERSION && isText(chat.title) && Number.isFinite(chat.updated) &&
  isListOf(chat.messages, isMessage) && chat.messages.length % 2 === 0 &&
  Number.isInteger(chat.start) && chat.messages[chat.start]?.role === "user";

// Null if there is none. What this page cannot read is never changed: it comes as its `raw` text, with a `problem`.
export function loadChat(id) {
  if (unsaved.has(id)) return unsaved.get(id);
  const raw = withStorage(storage => storage.getItem(CHAT + id));
  if (raw === null) return null;
  const chat = parse(raw);
  if (isChat(chat)) return {...chat, id};
  const problem = chat?.version > VERSION ? "later" : "damaged";
  return {id, raw, problem, updated: 0, title: isText(chat?.title) ? chat.title : id};
}

export function listChats() {
  const keys = withStorage(Object.keys)?.filter(key => key.startsWith(CHAT)) ?? [];
  const ids = new Set([...keys.map(key => key.slice(CHAT.length)), ...unsaved.keys()]);
  return [...ids].map(loadChat).filter(Boolean).sort((first, second) => second.updated - first.updated);
}

// If another tab has saved the chat since this one read it, both are kept: this one gets a new id.
export function saveChat(chat, updated = Date.now()) {
  unsaved.delete(chat.id);
  const stored = loadChat(chat.id);
  if (stored && (stored.problem || stored.revision !== chat.revision)) {
    chat.id = newId();
    notify(t("forked"));
  }
  chat.updated = updated;
  const revision = newId();
  const isSaved = withStorage(storage => {
    storage.setItem(CHAT + chat.id, JSON.stringify({...chat, revision}));
    return true;
  });
  if (isSaved) chat.revision = revision;
  else unsaved.set(chat.id, chat);
  if (!hasUnsaved()) notify("", "store");
}

export function deleteChat(id) {
  unsaved.delete(id);
  withStorage(storage => storage.removeItem(CHAT + id));
  [...unsaved.values()].forEach(chat => saveChat(chat, chat.updated));  // there may be room now
}

// Adds the chats of an export, bar those that are here already, and never replaces one. Returns how many were `added`,
// `known` and `unreadable`, or null if this is no export.
export function importChats(json) {
  const list = parse(json);
  if (!Array.isArray(list)) return null;
  const present = new Set(listChats().map(chat => JSON.stringify(chat.messages)));
  const readable = list.filter(isChat);
  const fresh = readable.filter(chat => !present.has(JSON.stringify(chat.messages)));
  for (const chat of fresh) saveChat({...chat, id: newId()}, chat.updated);
  return {added: fresh.length, known: readable.length - fresh.length, unreadable: list.length - readable.length};
}

const storedSettings = () => parse(withStorage(storage => storage.getItem(SETTINGS)));

export function loadSettings() {
  const stored = storedSettings();
  return stored?.version === VERSION ? stored : {};
}

export function saveSettings(settings) {
  if (storedSettings()?.version > VERSION) return notify(t("laterSettings"));
  withStorage(storage => storage.setItem(SETTINGS, JSON.stringify({...settings, version: VERSION})));
}

// For what other tabs do.
export function watchStore({onChats, onSettings}) {
  addEventListener("storage", ({key}) => {
    if (key === null || key.startsWith(CHAT)) onChats();
    if (key === null || key === SETTINGS) onSettings();
  });
}
