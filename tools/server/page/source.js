// Markdown's source before marked sees it: where its formulas are, and where it can be cut into blocks.

// marked would take a formula's *, _, | and \\ for its own, and turn the tabs of code into spaces. So each waits in a
// list, and its index stands in for it, between two characters that Unicode sets aside for such use.
export const STAND_IN = /\uFDD0(\d+)\uFDD1/g;

// One paragraph, as in TeX. It ends at another `opener`, so that a run of them is not searched from each.
const within = (limit, opener = "") => String.raw`(?:\\[^${opener}]|(?!\n[ \t]*\n)[^\\]){1,${limit}}?`;
const braces = depth => String.raw`\{(?:\\.|[^\\{}\n]${depth > 0 ? `|${braces(depth - 1)}` : ""}){0,1000}\}`;
const SPAN = new RegExp([
  // A fence that is still open runs to the end.
  String.raw`(?<code>(?:^|\n)(?<margin>(?:[ >]|[-*+] |\d+[.)] )*)(?<fence>\`{3,}(?![^\n]*\`)|~{3,})[^]*?` +
    String.raw`(?:(?<closing>\n[ >]*\k<fence>[\`~]* *(?=\n|$))|$))`,
  String.raw`(?<ticks>\`+)(?!\`)[^\n]*?[^\`\n]\k<ticks>(?!\`)`,
  String.raw`\$\$(?<display>${within(8000)})\$\$`,
  String.raw`\\\[(?<bracketed>${within(8000, "[")})\\\]`,
  String.raw`(?<environment>\\begin\{(?<name>[a-z]+\*?)\}${within(8000)}\\end\{\k<name>\})`,
  String.raw`(?<unfinished>(?:\$\$|\\\[) *\n${within(8000)}\\?$)`,
  String.raw`\\\((?<inline>${within(2000, "(")})\\\)`,
  String.raw`(?<boxed>\\boxed${braces(4)})`,
  String.raw`\$(?<dollars>(?:\\.|[^\\$\`\n]){1,2000})\$`,
  String.raw`https?://[\w./%?=&#$~+-]+|\\[\\$\`]|\`+`,
].join("|"), "g");

// Tells $x$ and Qwen's $ x $ from what lies between two prices or two of a shell's variables.
function isFormula(text, next) {
  if (/^\s*\\[a-z]{2}/i.test(text)) return true;
  if (/^\s/.test(text) !== /\s$/.test(text) || !text.trim()) return false;
  if (/\\[a-z]/i.test(text)) return true;
  const isProse = !/[_^=]/.test(text) && /\p{sc=Han}|[，。、]|[a-z]{3} +\w|\w +[a-z]{3}/iu.test(text);
  return !isProse && !/[\dA-Z{]/.test(next);
}

// Code, formulas and whatever else must not be searched for formulas, in order.
function* spans(source) {
  const pattern = new RegExp(SPAN);
  for (let match; (match = pattern.exec(source));) {
    const {dollars} = match.groups;
    if (dollars && !isFormula(dollars, source.charAt(pattern.lastIndex))) pattern.lastIndex = match.index + 1;
    else yield {start: match.index, end: pattern.lastIndex, text: match[0], ...match.groups};
  }
}

// marked takes most open fences for prose.
function closed({code, margin, fence, closing}) {
  return closing ? code : `${code.replace(/\n[ >`]*$/, "")}\n${margin.replace(/[^>]/g, " ")}${fence}`;
}

// The source with stand-ins, and what they stand for: its `text`, and for a formula its `tex` and `displayMode`.
export function protect(given) {
  const source = given.replace(/[\uFDD0\uFDD1]/g, "\uFFFD");
  const kept = [];
  const keep = item => `\uFDD0${kept.push(item) - 1}\uFDD1`;
  let markdown = "";
  let done = 0;
  for (const span of spans(source)) {
    const {start, end, text} = span;
    const display = span.display ?? span.bracketed ?? span.environment;
    let tex = display ?? span.inline ?? span.boxed ?? span.dollars;
    markdown += source.slice(done, start);
    done = end;
    if (tex?.includes("\n") && /^ *>/.test(source.slice(source.lastIndexOf("\n", start) + 1))) {
      tex = tex.replace(/\n[ >]*/g, "\n");  // in a quotation
    }
    if (tex || span.unfinished) markdown += keep({text, tex, displayMode: Boolean(display)});
    else markdown += span.code ? closed(span).replace(/\t+/g, tabs => keep({text: tabs})) : text;
  }
  return {markdown: markdown + source.slice(done), kept};
}

const LONG_LIST = 1500;  // characters
const ITEM = /^(?:[-*+]|\d+[.)])\s/;

// Cuts where no further text can change what came before: at a line that is not indented, after an empty one. A long
// list is cut between its items too, unless they all have the number 1.
export function splitBlocks(source) {
  const whole = [...spans(source)];
  const starts = [0];
  let next = 0;
  for (const match of source.matchAll(/\n(?<gap>[ \t]*\n)?(?=(?<line>\S[^\n]{11}|\S[^\n]*\n))/g)) {
    const {gap, line} = match.groups;
    const start = match.index + match[0].length;
    while (whole[next]?.end <= start) next += 1;
    const isInside = whole[next]?.start < start - 1;  // a fence's span begins with the line end before it
    const isCut = ITEM.test(line) ? start - starts.at(-1) > LONG_LIST && !/^1[.)]/.test(line) : gap;
    if (isCut && !isInside) starts.push(start);
  }
  return starts.map((start, index) => source.slice(start, starts[index + 1]));
}
