// Attached files: their bytes as text, and that text as part of a question.
import {t} from "./strings.js";

const LARGEST_MIB = 1;  // about 250,000 tokens
const CONTROL = /[\0-\x08\x0E-\x19\x1C-\x1F]/;  // not tab to return, nor DOS's end of file, nor a log's escape

function decode(bytes, encoding) {
  try {
    const text = new TextDecoder(encoding, {fatal: true}).decode(bytes);
    return CONTROL.test(text) ? null : {text: text.replace(/\r\n?/g, "\n"), encoding};
  } catch {
    return null;
  }
}

// Latin-1 can pass for GBK, but there an accented letter is followed by ASCII, which is rare in a Chinese character.
function looksLikeGbk(bytes) {
  let balance = 0;
  for (let at = 0; at < bytes.length; at += 1) if (bytes[at] >= 0x80) balance += bytes[++at] >= 0x80 ? 1 : -1;
  return balance > 0;
}

function detect(bytes) {
  const marked = {"255,254": "UTF-16LE", "254,255": "UTF-16BE"}[bytes.slice(0, 2).join()];
  if (marked) return decode(bytes, marked);
  if (!bytes.includes(0)) return decode(bytes, "UTF-8") ?? (looksLikeGbk(bytes) ? decode(bytes, "GB18030") : null);
  // Only in the right byte order are there spaces and line ends.
  const readings = ["UTF-16LE", "UTF-16BE"].map(order => decode(bytes, order)).filter(one => /[ \n]/.test(one?.text));
  return readings.length === 1 ? readings[0] : null;
}

// The file's `name`, `text` and `encoding`. Throws an error that says why not.
export async function readTextFile(file) {
  const {name} = file;
  if (file.size > LARGEST_MIB << 20) throw new Error(t("fileTooLarge", name, LARGEST_MIB));
  const buffer = await file.arrayBuffer().catch(error => {
    throw new Error(t("fileUnreadable", name, error.message));
  });
  const found = detect(new Uint8Array(buffer));
  if (!found) throw new Error(t("fileNotText", name));
  if (!found.text.trim()) throw new Error(t("fileEmpty", name));
  return {name, ...found};
}

// Each file is in a fence that nothing in it can close.
export function withFiles({content, files = []}) {
  const fenced = files.map(({name, text}) => {
    const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    return `${name}:\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
  });
  return [...fenced, content].filter(Boolean).join("\n\n");
}
