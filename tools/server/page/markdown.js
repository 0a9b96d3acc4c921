// A model's text as nodes. Its HTML stays text, and DOMPurify checks what marked makes of the rest.
import {element} from "./dom.js";
import {STAND_IN, protect} from "./source.js";

export const hasLibraries = ["marked", "DOMPurify", "katex", "hljs"].every(name => name in window);

// In characters. marked's time can grow with their square, as when each * searches the rest for its partner.
const LONGEST_BLOCK = 100_000;
const LONGEST_EMPHASIS = 1000;
const ALLOWED = {
  ALLOWED_TAGS: ["a", "blockquote", "br", "code", "del", "em", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol",
                 "p", "pre", "strong", "table", "tbody", "td", "th", "thead", "tr", "ul"],
  ALLOWED_ATTR: ["align", "href", "lang", "start"],
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

export const sanitize = (html, more) => DOMPurify.sanitize(html, {...ALLOWED, ...more});
const escaped = text => text.replace(/[&<>"]/g, character => `&#${character.charCodeAt(0)};`);

// Chinese goes on after an address without a space, so its characters count only where they begin a part of it.
const ADDRESS = /^(?:https?:\/\/|www\.)(?:[/=#_]\p{sc=Han}+|[^\s\p{sc=Han}\u2014-\u2026\u3000-\u303F\uFF00-\uFFEF])+/u;

// `makeToken` gets the pattern's group. `after` must match the last character before.
function inlineRule(name, pattern, makeToken, after = /^/) {
  function tokenizer(source, tokens) {
    const match = pattern.exec(source);
    if (!match || !after.test(tokens.at(-1)?.raw.at(-1) ?? "")) return undefined;
    return {raw: match[0], ...makeToken(match[1], this.lexer)};
  }
  return {name, level: "inline", tokenizer};
}

const asText = text => ({type: "text", text, raw: text});

// A tokenizer that returns nothing is off, and one that returns false is marked's own.
if (hasLibraries) marked.use({
  breaks: true,
  headerIds: false,
  mangle: false,
  tokenizer: {
    html() {},
    tag() {},
    def() {},  // it would vanish, and serve only its own block
    lheading: source => /^.+\n={3}/.test(source) ? false : undefined,  // a model's --- is a rule, and its - an item
    del: source => source.startsWith("~~") ? false : undefined,  // 3~5 is a range
    emStrong(source, masked, before) {
      if (!/^[*_]/.test(source)) return undefined;
      const near = [source, masked.slice(-source.length)].map(text => text.slice(0, LONGEST_EMPHASIS));
      return marked.Tokenizer.prototype.emStrong.call(this, ...near, before);
    },
    url(source, mangle) {
      const [address] = ADDRESS.exec(source) ?? [];
      return address ? marked.Tokenizer.prototype.url.call(this, address, mangle) : false;
    },
  },
  extensions: [
    // CommonMark wants a space beside **50%**, and Chinese has none.
    inlineRule("bold", /^\*\*(?!\s)((?:[^*`\\\n]|\\.|`[^`\n]*`)+)\*\*(?!\*)/, (text, lexer) =>
      /\s$/.test(text) ? asText("**") : {type: "strong", tokens: lexer.inlineTokens(text)}),
    inlineRule("break", /^<br *\/?>/i, () => ({type: "br"})),  // a table's cells have no other
    // Later rules go first. Emphasis would take the signs out of 2*x*y or x**2 + y**2, and the blanks out of a quiz.
    inlineRule("product", /^(\*\*?)(?=[\w(√π-])/, asText, /[a-z\d)\]!²³π]/i),
    inlineRule("blank", /^(\*{5,}|_{4,})/, asText),
  ],
  renderer: {
    checkbox: checked => checked ? "☑ " : "☐ ",
    code: (code, info) => `<pre lang="${/^[\w+#.-]{0,24}/.exec(info ?? "")[0]}">\n${escaped(code)}</pre>`,
    image: (href, title, text) => `<a href="${escaped(href)}">${text || escaped(href)}</a>`,
  },
});

// A paragraph with a thousand signs is a model repeating itself, and marked would search on from each of them.
const CROWDED = /^(?:[^*_[<`~]*[*_[<`~]){1000}/;
const Lexer = hasLibraries && class extends marked.Lexer {
  inlineTokens(source, tokens = []) {
    if (!CROWDED.test(source)) return super.inlineTokens(source, tokens);
    tokens.push({type: "text", text: escaped(source)});
    return tokens;
  }
};

function restore(fragment, kept) {
  const asWritten = text => text.replace(STAND_IN, (standIn, index) => kept[index]?.text ?? "");
  const walker = document.createTreeWalker(fragment, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) if (walker.currentNode.data.includes("\uFDD0")) texts.push(walker.currentNode);
  for (const node of texts) {
    if (node.parentElement?.closest("pre, code")) node.data = asWritten(node.data);
    else node.replaceWith(...node.data.split(STAND_IN).map((part, index) => {
      if (index % 2 === 0) return part;
      return kept[part]?.tex ? element("span", {className: "formula", formula: kept[part]}) : kept[part]?.text ?? "";
    }));
  }
}

// A link leads elsewhere, in a new tab, and says where.
function secure(link) {
  const href = link.getAttribute("href") ?? "";
  if (!/^(?:https?:\/\/|mailto:)/i.test(href)) return link.replaceWith(...link.childNodes);
  Object.assign(link, {target: "_blank", rel: "noopener noreferrer", title: link.href});
}

function parse(source) {
  const {markdown, kept} = protect(source);
  const fragment = sanitize(marked.parser(new Lexer().lex(markdown)));
  restore(fragment, kept);
  fragment.querySelectorAll("a").forEach(secure);
  return fragment;
}

// A parent of the block's nodes. Each `pre` is yet to be highlighted, and each span with a `formula` to be typeset.
export function parseBlock(source) {
  try {
    if (hasLibraries && source.length <= LONGEST_BLOCK) return parse(source);
  } catch (error) {
    console.warn(error);  // such as thousands of nested quotations
  }
  return element("div", {}, element("p", {className: "plain"}, source.trimEnd()));
}
