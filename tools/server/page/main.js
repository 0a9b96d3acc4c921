// The open chat, and what the user can do with it. The address names it, so that a reload comes back to it.
import {showBusy, startComposer} from "./composer.js";
import {byId, notify, onEnter} from "./dom.js";
import {forgetViews, scrollToEnd, showChat, showTurn} from "./log.js";
import {hasLibraries} from "./markdown.js";
import {checkKey, fetchHealth} from "./server.js";
import {showSettings, startSettings} from "./settings.js";
import {showChats, showSidebar, startSidebar} from "./sidebar.js";
import {deleteChat, hasUnsaved, loadChat, newChat, saveChat, watchStore} from "./store.js";
import {t} from "./strings.js";
import {Turn, newAnswer, shorten} from "./turn.js";

const SAVE_EVERY_MS = 2000;

let chat = newChat();
const turns = new Set();  // an answer goes on while another chat is open
const turnOf = id => [...turns].find(turn => turn.chat.id === id);

function showAll() {
  const hash = chat.messages.length > 0 ? `#${chat.id}` : "";
  // Safari throws if this is called often.
  if (hash !== location.hash) history.replaceState(null, "", hash || location.pathname + location.search);
  showChat(chat, turnOf(chat.id), actions);
  showChats(chat.id, actions);
  showBusy(Boolean(turnOf(chat.id)));
}

async function showServer() {
  const health = await fetchHealth(chat.id).catch(() => null);
  if (!health) return;
  const places = health.placement.filter(place => place.layers > 0);
  document.title = byId("model").textContent = health.model;
  byId("device").textContent = places.map(place => `${place.name}: ${place.description}`).join(" + ") || t("notLoaded");
}

// Runs `work` soon after a call, but at most once in `gap` ms, and for at most a quarter of the time.
function throttled(gap, work) {
  let isDue = false;
  let earliest = 0;
  const run = () => {
    const start = performance.now();
    isDue = false;
    work();
    earliest = start + Math.max(gap, 4 * (performance.now() - start));
  };
  return () => {
    if (!isDue) setTimeout(run, earliest - performance.now());
    isDue = true;
  };
}

async function answer(replaced) {
  const turn = new Turn(chat, replaced);
  const paint = throttled(30, () => turns.has(turn) && showTurn(turn));
  const save = throttled(SAVE_EVERY_MS, () => {
    if (!turns.has(turn) || turn.mayTakeBack) return;
    const {id} = turn.chat;
    saveChat(turn.chat);
    if (turn.chat.id !== id) showAll();
  });
  turns.add(turn);
  notify("", "regenerate");
  const running = turn.run(() => [paint, save].forEach(call => call()));
  if (!turn.mayTakeBack) saveChat(chat);
  showAll();
  scrollToEnd();
  await running;
  if (!turns.delete(turn)) return;  // its chat was deleted
  if (turn.mayTakeBack) {
    notify(turn.answer.error, "regenerate");
    turn.takeBack();
  }
  saveChat(turn.chat);
  showAll();
  showServer();
}

const titleFor = text => /^.{0,60}/u.exec(text.replace(/\s+/g, " "))[0];

function ask(content, files) {
  if (turnOf(chat.id)) return false;
  if (chat.messages.length === 0) chat.title = titleFor(content.trim() || files[0].name);
  chat.messages.push({role: "user", content, files}, newAnswer());
  answer();
  return true;
}

function abandon(id) {
  const turn = turnOf(id);
  turn?.stop();
  turns.delete(turn);
}

const actions = {
  open(id) {
    const found = turnOf(id)?.chat ?? loadChat(id);
    if (found?.problem) notify(t(found.problem));
    chat = found && !found.problem ? found : newChat();
    showSidebar(false);
    showAll();
    scrollToEnd();
  },
  remove(id) {
    abandon(id);
    deleteChat(id);
    if (id === chat.id) chat = newChat();
    showAll();
  },
  edit(question, content, files) {
    abandon(chat.id);
    chat.messages.length = chat.messages.indexOf(question);
    if (chat.start > chat.messages.length) chat.start = 0;
    ask(content, files);
  },
  regenerate: () => answer(...chat.messages.splice(-1, 1, newAnswer())),
  resume: () => answer(),
  shorten() {
    shorten(chat);
    answer();
  },
};

function showLanguage() {
  forgetViews();
  showAll();
}

// What another tab has saved takes the place of the open chat, unless this tab is writing that.
function followOtherTabs() {
  const stored = turnOf(chat.id) ? chat : loadChat(chat.id);
  if (stored?.revision !== chat.revision) {
    const shown = chat.messages;
    chat = stored && !stored.problem ? stored : newChat();
    // A message keeps its view by staying the same object.
    chat.messages = chat.messages.map((one, at) => JSON.stringify(one) === JSON.stringify(shown[at]) ? shown[at] : one);
  }
  showAll();
}

startSettings(showLanguage);
startComposer(ask);
startSidebar(showAll);
watchStore({
  onChats: followOtherTabs,
  onSettings() {
    const {lang} = document.documentElement;
    showSettings();
    if (document.documentElement.lang !== lang) showLanguage();
  },
});
byId("stop").onclick = () => turnOf(chat.id)?.stop();
for (const button of document.querySelectorAll(".new-chat")) {
  button.onclick = () => {
    actions.open("");
    byId("input").focus();
  };
}
onEnter(byId("key"), () => {
  byId("input").focus();
  if (chat.messages.at(-1)?.status === "error") answer();
});
addEventListener("hashchange", () => actions.open(location.hash.slice(1)));
// Leaving breaks the connection, and that is no failure to keep.
addEventListener("pagehide", () => {
  for (const turn of turns) {
    abandon(turn.chat.id);
    if (turn.mayTakeBack) turn.takeBack();
    saveChat(turn.chat);
  }
});
addEventListener("pageshow", ({persisted}) => persisted && followOtherTabs());
addEventListener("beforeunload", event => hasUnsaved() && event.preventDefault());

if (!hasLibraries) notify(t("noLibraries"));
actions.open(location.hash.slice(1));
showServer();
checkKey(chat.id).catch(() => {});
