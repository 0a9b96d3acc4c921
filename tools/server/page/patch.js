// Makes shown nodes equal to new ones by the least change, so that a reader's selection and scrolling survive.

function patchText(shown, text) {
  if (shown.data === text) return;
  let same = 0;
  while (same < text.length && shown.data[same] === text[same]) same += 1;
  shown.replaceData(same, shown.length - same, text.slice(same));
}

// Links are alike only with the same address, and formulas with the same source.
function isAlike(shown, fresh) {
  if (fresh.nodeType === Node.TEXT_NODE) return shown.nodeType === Node.TEXT_NODE;
  return shown.cloneNode().isEqualNode(fresh.cloneNode()) && shown.formula?.text === fresh.formula?.text;
}

// `fill(shown, fresh)` returns true if it has seen to an element's children. For a new one, both are the same.
export function patchChildren(parent, freshParent, fill = () => false) {
  const shownNodes = [...parent.childNodes];
  const freshNodes = [...freshParent.childNodes];
  for (const node of shownNodes.slice(freshNodes.length)) node.remove();
  freshNodes.forEach((fresh, index) => {
    const old = shownNodes[index];
    const shown = old && isAlike(old, fresh) ? old : fresh;
    if (!old) parent.append(fresh);
    else if (shown !== old) old.replaceWith(fresh);
    if (shown.nodeType === Node.TEXT_NODE) patchText(shown, fresh.data);
    else if (!fill(shown, fresh)) patchChildren(shown, fresh, fill);
  });
}
