// The list of chats, and their export and import.
import {byId, download, element, iconButton, notify} from "./dom.js";
import {withFiles} from "./files.js";
import {importChats, listChats, loadChat} from "./store.js";
import {t} from "./strings.js";

const LARGEST_IMPORT_MIB = 32;  // twice what a browser's storage holds in Chinese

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

// Returns what to tell the user.
async function importFrom(file) {
  if (file.size > LARGEST_IMPORT_MIB << 20) return t("fileTooLarge", file.name, LARGEST_IMPORT_MIB);
  const counts = importChats(await file.text());
  return counts ? t("imported", counts.added, counts.known, counts.unreadable) : t("noExport", file.name);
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

export function startSidebar(onImport) {
  const picker = byId("import-picker");
  picker.onchange = async () => {
    const [file] = picker.files;
    notify(await importFrom(file).catch(error => t("fileUnreadable", file.name, error.message)), "import");
    picker.value = "";
    showSidebar(false);
    onImport();
  };
  byId("import").onclick = () => picker.click();
  byId("export-all").onclick = exportAll;
  byId("menu").onclick = () => showSidebar(true);
  byId("shade").onclick = () => showSidebar(false);
}
