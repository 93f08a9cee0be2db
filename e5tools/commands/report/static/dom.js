// Helpers that build elements. Text always becomes a text node, and the page's policy forbids any other way.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const [key, item] of Object.entries(value)) node.style.setProperty(key, item);
    else node.setAttribute(name, value);
  }
  put(node, children);
  return node;
}

/** Replace what `node` holds. Nested lists are flattened, and absent children dropped. */
function put(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
}

const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
/** A link within the page. `label` is its name for a screen reader, where the text alone would not say enough. */
const link = (text, onclick, label) =>
  el("button", { type: "button", class: "link", onclick, "aria-label": label }, text);
const dim = (text) => text && el("div", { class: "dim" }, text);
const code = (text) => text && el("code", null, text);
const chip = (text, kind) => text && el("span", { class: `chip ${kind ?? text}` }, text);
const hex = (number) => `0x${number.toString(16)}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const range = (length) => Array.from({ length }, (_, index) => index);
const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

/** A number with separators. One that is too large for JavaScript comes as text, and keeps every digit. */
const thousands = (value) => (/^-?\d+$/.test(value) ? BigInt(value).toLocaleString("en-US") : String(value));

/** The last index whose value is at most `value`, in a sorted list. */
function floorIndex(sorted, value) {
  let low = 0;
  let high = sorted.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

function matches(input, ...texts) {
  const wanted = input.value.trim().toLowerCase();
  return !wanted || texts.flat().some((text) => text && String(text).toLowerCase().includes(wanted));
}

/** Handle the keys in `actions`. A key with a modifier is left to the browser. */
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    if (hasModifier(event) || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** Show `items` in `host` a page at a time. `draw` gets those of one page. */
function paged(host, items, size, draw, nothing = "Nothing matches.") {
  const body = el("div");
  const place = el("span", { class: "dim", "aria-live": "polite" });
  let first = 0;
  const turn = (label, step) => el("button", { type: "button", onclick: () => show(first + step) }, label);
  const [back, on] = [turn("Previous", -size), turn("Next", size)];
  function show(start) {
    if (start < 0 || (start && start >= items.length)) return;
    first = start;
    const end = Math.min(first + size, items.length);
    put(body, items.length ? draw(items.slice(first, end)) : el("p", { class: "dim" }, nothing));
    place.textContent = `${thousands(first + 1)} to ${thousands(end)} of ${thousands(items.length)}`;
    // A button with `disabled` would lose the keyboard's focus.
    back.setAttribute("aria-disabled", first === 0);
    on.setAttribute("aria-disabled", end === items.length);
  }
  put(host, items.length > size && el("div", { class: "pager" }, back, on, place), body);
  show(0);
}

/** Show `items` as a table. Each column has a title, a function that gives an item's cell, and perhaps a class. */
function table(host, columns, items, { size = 50, nothing } = {}) {
  const shown = columns.filter(Boolean);
  const head = () => shown.map(([title, , kind]) => el("th", { scope: "col", class: kind }, title));
  const row = (item) =>
    el(
      "tr",
      null,
      shown.map(([title, cell, kind]) => el("td", { class: kind, "data-title": title }, el("div", null, cell(item)))),
    );
  const draw = (some) =>
    el(
      "div",
      { class: "pane table" },
      el("table", null, el("thead", null, el("tr", null, head())), el("tbody", null, some.map(row))),
    );
  paged(host, items, size, draw, nothing);
}
