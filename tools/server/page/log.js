// The open chat's messages. The view follows their end, unless the reader has scrolled up or is selecting.
import {byId, element} from "./dom.js";
import {AnswerView, QuestionView} from "./messages.js";
import {t} from "./strings.js";

const VIEWS = {user: QuestionView, assistant: AnswerView};

const log = byId("log");
let views = new Map();  // by message
let isFollowing = true;
let lastTop = 0;

// A scroll event comes a frame late, so this also runs before each change.
function noteScrolling() {
  const distance = log.scrollHeight - log.scrollTop - log.clientHeight;
  if (log.scrollTop < lastTop) isFollowing = distance < 2;  // it is at the end if the text has shrunk
  else if (log.scrollTop > lastTop && distance < 40) isFollowing = true;
  lastTop = log.scrollTop;
  byId("to-end").hidden = distance < 100;
}

export function scrollToEnd() {
  isFollowing = true;
  log.scrollTop = log.scrollHeight;
  lastTop = log.scrollTop;
}

function following(change) {
  noteScrolling();
  change();
  const selection = getSelection();
  if (isFollowing && (selection.isCollapsed || !log.contains(selection.anchorNode))) scrollToEnd();
  noteScrolling();
}

export const showTurn = turn => following(() => views.get(turn.answer)?.show(turn.chat, turn));

// Messages that were shown already keep their nodes.
export function showChat(chat, turn, actions) {
  const viewOf = message => views.get(message) ?? new VIEWS[message.role](message, actions);
  following(() => {
    views = new Map(chat.messages.map(message => [message, viewOf(message)]));
    for (const [message, view] of views) view.show?.(chat, turn?.answer === message ? turn : null);
    const nodes = [...views.values()].map(view => view.node);
    if (chat.start > 0) nodes.splice(chat.start, 0, element("p", {className: "divider"}, t("leftOut")));
    for (const node of [...log.children]) if (!nodes.includes(node)) node.remove();
    nodes.forEach((node, index) => log.children[index] === node || log.insertBefore(node, log.children[index] ?? null));
  });
}

export const forgetViews = () => views.clear();

new ResizeObserver(() => following(() => {})).observe(log);  // as when a phone's keyboard opens
log.addEventListener("scroll", noteScrolling);
// Before the scrolling begins, or the next piece of text would cut it short.
log.addEventListener("wheel", ({deltaY}) => {
  if (deltaY < 0 && log.scrollTop > 0) isFollowing = false;
}, {passive: true});
byId("to-end").onclick = scrollToEnd;
