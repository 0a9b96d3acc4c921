// Formulas, typeset by KaTeX. One that it cannot read is shown as it was written.

// With these, a few characters can keep KaTeX 0.16 busy for good, whatever its `maxExpand`.
const MACRO = /\\(?:[egx]?def|(?:future)?let|(?:new|renew|provide)command)(?![a-z])/i;
const MANY_COLUMNS = /\\begin\s*\{align(?:ed)?at\*?\}(?!\{\d\d?\})/;

// Models write 20% for 20\%, and TeX would drop the rest of the line as a comment.
const withPercents = tex => tex.replace(/\\[^]|%/g, found => found === "%" ? "\\%" : found);
// KaTeX takes ① to have no height, and would draw an answer's box through it.
const withStruts = tex => tex.replace(/[①-⑳]/g, "{\\mathstrut$&}");
// LaTeX's, which KaTeX lacks. It writes to this table, so each formula gets its own.
const macros = () => ({"\\mbox": "\\text", "\\label": "\\@firstoftwo{}"});

export function typeset(node) {
  const {text, tex, displayMode} = node.formula;
  try {
    if (MACRO.test(tex) || MANY_COLUMNS.test(tex)) throw new RangeError("the formula has no bound");
    const options = {displayMode, macros: macros(), strict: false, trust: false, maxSize: 10};
    katex.render(withStruts(withPercents(tex)), node, options);
  } catch {
    node.textContent = text;
  }
  // The page's policy ignores a style attribute, which KaTeX gives its arrows.
  for (const arrow of node.querySelectorAll("svg[style]")) arrow.style.cssText = arrow.getAttribute("style");
}
