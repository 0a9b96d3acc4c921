// The list of chats, and their export.
import {byId, download, element, iconButton, notify} from "./dom.js";
import {withFiles} from "./files.js";
import {listChats, loadChat} from "./store.js";
import {t} from "./strings.js";

function asMarkdown({title, system, messages}) {
  const sections = messages.map(message => {
    const reasoning = message.reasoning ? `${message.reasoning.trim().replace(/^/gm, "> ")}\n\n` : "";
    return `## ${t(message.role)}\n\n${reasoning}${withFiles(message)}`;
  });
  return `${[`# ${title}`, ...system ? [`## ${t("system")}\n\n${system}`] : [], ...sections].join("\n\n")}\n`;
}

function exportChat(chat) {
  if (chat.problem) download(`${chat.title}.json`, "application/json", chat.raw);
  else download(`${chat.title}.md`, "text/markdown", asMarkdown(chat));
}

function exportAll() {
  download("qwenrt-chats.json", "application/json", JSON.stringify(listChats().map(chat => chat.raw ?? chat), null, 1));
}

export const showSidebar = isOpen => document.body.classList.toggle("sidebar-open", isOpen);

export function showChats(openId, actions) {
  const rows = listChats().map(({id, title, problem}) => {
    const open = () => problem ? notify(t(problem)) : actions.open(id);
    const row = element("li", {className: problem ? "unreadable" : ""},
                        element("button", {className: "quiet title", title, onclick: open}, title),
                        iconButton("export", () => exportChat(loadChat(id))),
                        iconButton("delete", () => confirm(t("confirmDelete", title)) && actions.remove(id)));
    row.setAttribute("aria-current", id === openId);
    return row;
  });
  byId("chats").replaceChildren(...rows);
  byId("export-all").hidden = rows.length === 0;
}

byId("export-all").onclick = exportAll;
byId("menu").onclick = () => showSidebar(true);
byId("shade").onclick = () => showSidebar(false);
