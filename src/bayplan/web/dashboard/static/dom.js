// Describing elements, and bringing the page up to date in place so that focus and scrolling survive.
// Strings only ever become text nodes and attribute values: nothing here parses markup.

/** `tag` may carry classes, as in "td.number". A child that is null, false or "" is left out. */
export function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const { key, style = {}, ...attributes } = props ?? {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return { name, key, style, attributes, children: flat(children) };
}

const flat = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const described = new WeakMap();
const NOTHING = { style: {}, attributes: {} };

export function render(parent, ...children) {
  const old = new Map();
  let seen = new Map();
  const identify = (made) => {
    const kind = typeof made === "object" ? `${made.name} ${made.key ?? made.attributes.class}` : "";
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return `${seen.get(kind)} ${kind}`;
  };
  for (const node of parent.childNodes) old.set(identify(described.get(node)), node);
  seen = new Map();
  const nodes = flat(children).map((child) => {
    const identity = identify(child);
    const node = old.get(identity);
    old.delete(identity);
    return typeof child === "object" ? element(node, child) : text(node, String(child));
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function text(node, content) {
  node ??= document.createTextNode("");
  if (node.textContent !== content) node.textContent = content;
  return node;
}

function element(node, made) {
  node ??= document.createElement(made.name);
  const before = described.get(node) ?? NOTHING;
  described.set(node, made);
  if (made.children.length || node.firstChild) render(node, made.children);
  for (const name in { ...before.attributes, ...made.attributes }) {
    const value = made.attributes[name];
    if (name.startsWith("on")) node[name] = value;
    else if (name === "value" && made.name !== "option") setValue(node, value);
    else if (value === before.attributes[name]) continue;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  for (const name in { ...before.style, ...made.style }) {
    if (made.style[name] !== before.style[name]) node.style.setProperty(name, made.style[name] ?? "");
  }
  return node;
}

function setValue(node, value) {
  if (node.value !== value) node.value = value;
}
