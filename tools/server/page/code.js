// A block of code, which is highlighted a few lines at a time as it grows.
import {copyButton, element} from "./dom.js";
import {sanitize} from "./markdown.js";
import {patchChildren} from "./patch.js";

const PIECE = /(?:[^\n]*\n){16}|[^]+/g;
const LONGEST_PIECE = 10_000;  // characters; beyond it is no code that people read, and highlighting is slow

export class CodeBlock {
  #code = element("code");
  #pieces = [];  // each with its `text`, its `node`, and the highlighter's `state` at its end
  #language;

  constructor(pre) {
    this.#language = hljs.getLanguage(pre.lang) && pre.lang;
    const bar = element("span", {className: "bar"}, element("span", {}, pre.lang),
                        copyButton(() => this.#code.textContent));
    pre.replaceChildren(bar, this.#code);
  }

  show(code) {
    const texts = code.match(PIECE) ?? [];
    for (const {node} of this.#pieces.splice(texts.length)) node.remove();
    texts.forEach((text, index) => {
      const piece = this.#pieces[index] ??= {node: this.#code.appendChild(element("span"))};
      if (piece.text === text) return;
      piece.text = text;
      patchChildren(piece.node, this.#highlight(piece, this.#pieces[index - 1]?.state));
    });
  }

  #highlight(piece, state) {
    if (!this.#language || piece.text.length > LONGEST_PIECE) return element("span", {}, piece.text);
    const {value, top} = hljs.highlight(this.#language, piece.text, true, state);
    piece.state = top;
    return sanitize(`<span>${value}</span>`, {ALLOWED_TAGS: ["span"], ALLOWED_ATTR: ["class"]}).firstChild;
  }
}
