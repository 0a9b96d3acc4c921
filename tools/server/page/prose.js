// A text that grows. Only its last block is parsed again.
import {CodeBlock} from "./code.js";
import {element} from "./dom.js";
import {typeset} from "./formula.js";
import {parseBlock} from "./markdown.js";
import {patchChildren} from "./patch.js";
import {splitBlocks} from "./source.js";

function fill(shown, fresh) {
  if (shown.formula) {
    if (shown === fresh) typeset(shown);
    return true;
  }
  if (shown.localName !== "pre") return false;
  const code = fresh.textContent;
  (shown.block ??= new CodeBlock(shown)).show(code);
  return true;
}

export class Prose {
  node = element("div", {className: "prose"});
  #text = "";
  #settled = 0;  // characters before the last block

  show(text) {
    if (text === this.#text) return;
    if (!this.#text || !text.startsWith(this.#text)) {
      this.node.replaceChildren(element("div"));
      this.#settled = 0;
    }
    this.#text = text;
    const blocks = splitBlocks(text.slice(this.#settled));
    blocks.forEach((block, index) => {
      if (index > 0) {
        this.#settled += blocks[index - 1].length;
        this.node.append(element("div"));
      }
      patchChildren(this.node.lastChild, parseBlock(block), fill);
    });
  }
}
