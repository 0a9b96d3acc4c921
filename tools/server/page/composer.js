// The next question: its text and its files, which may be chosen, dropped or pasted.
import {byId, fitHeight, notify, onEnter} from "./dom.js";
import {readTextFile} from "./files.js";
import {fileChip} from "./messages.js";

const input = byId("input");
const picker = byId("picker");
const files = new Set();

async function attach(chosen) {
  const problems = [];
  for (const one of chosen) {
    try {
      const file = await readTextFile(one);
      const chip = fileChip(file, () => files.delete(file) && chip.remove());
      files.add(file);
      byId("files").append(chip);
    } catch (error) {
      problems.push(error.message);
    }
  }
  notify(problems.join("\n"), "files");
}

function attachFrom(event, transfer) {
  if (transfer.files.length === 0) return;
  event.preventDefault();
  attach([...transfer.files]);
}

// An office program puts a picture beside the text that was copied, and a file manager a name beside the file.
const isText = data => data.getData("text/plain") && [...data.files].every(file => file.type.startsWith("image/"));

export function showBusy(isBusy) {
  byId("send").hidden = isBusy;
  byId("stop").hidden = !isBusy;
}

// `ask(content, files)` returns whether it took the question.
export function startComposer(ask) {
  const send = () => {
    if ((!input.value.trim() && files.size === 0) || !ask(input.value, [...files])) return;
    input.value = "";
    files.clear();
    byId("files").replaceChildren();
    fitHeight(input);
  };
  onEnter(input, send);
  byId("send").onclick = send;
  input.oninput = () => fitHeight(input);
  input.onpaste = event => isText(event.clipboardData) || attachFrom(event, event.clipboardData);
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => attach([...picker.files]).then(() => picker.value = "");
  document.ondragover = event => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  document.ondrop = event => attachFrom(event, event.dataTransfer);
}
