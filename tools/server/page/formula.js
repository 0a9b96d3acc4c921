// Formulas, typeset by KaTeX. One that it cannot read is shown as it was written.

// With these, a few characters can keep KaTeX 0.16 busy for good, whatever its `maxExpand`.
const MACRO = /\\(?:[egx]?def|(?:future)?let|(?:new|renew|provide)command)(?![a-z])/i;
const MANY_COLUMNS = /\\begin\s*\{align(?:ed)?at\*?\}(?!\{\d\d?\})/;

export function typeset(node) {
  const {text, tex, displayMode} = node.formula;
  try {
    if (MACRO.test(tex) || MANY_COLUMNS.test(tex)) throw new RangeError("the formula has no bound");
    katex.render(tex, node, {displayMode, strict: false, trust: false, maxSize: 10});
  } catch {
    node.textContent = text;
  }
  // The page's policy ignores a style attribute, which KaTeX gives its arrows.
  for (const arrow of node.querySelectorAll("svg[style]")) arrow.style.cssText = arrow.getAttribute("style");
}
