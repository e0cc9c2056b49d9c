// Makes a node equal another by changing only what differs, so that focus, scrolling, a selection and typed text stay.
// Children with an id are matched by it, and others by their order. One with data-own is the script's, and is left alone.
export function morph(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.hasAttribute("data-own") || node.isEqualNode(wanted)) return;
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  morphChildren(node, [...wanted.childNodes]);
}

function morphChildren(parent, wanted) {
  const candidates = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const children = wanted.map((child) => {
    const match = candidates.get(keyOf(child))?.pop();
    if (match) morph(match, child);
    return match ?? child;
  });
  for (const unmatched of [...candidates.values()].flat()) unmatched.remove();

  // A node that is moved loses its focus and its scrolling, so text moves around elements, and those around the one with the focus.
  let next = parent.firstChild;
  for (const child of children) {
    const isNext = child === next || (next?.nodeType === Node.TEXT_NODE && child === next.nextElementSibling);
    if (isNext || child.contains(document.activeElement)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
