// A diff's page. It takes the tensors and the bytes from the pages of its two sides.

const SIDES = ["old", "new"];

function diffPage(part, data) {
  const sides = data.sides.map(pageData);
  const input = part("find-change");
  const isKept = (change) => matches(input, change.field, change.values, change.cause, change.verdict);
  const major = data.changes.filter((change) => !data.minor[change.topic]);
  const showBytes = part("hex-old") && diffBytes(part, sides, major, isKept);
  const value = (side) => (change) => {
    const at = change.offsets[side];
    const go = () => link(hex(at), () => showBytes(change, side), `${change.field} at ${hex(at)} in ${"AB"[side]}`);
    const place = at !== null && (showBytes && change.in_main ? go() : hex(at));
    return [el("span", { class: "place dim" }, place), changedText(change.values, side)];
  };
  const field = (change) => [
    code(change.field),
    " ",
    chip(change.verdict, change.breaks ? "fails" : ""),
    dim(change.cause),
  ];
  const columns = [
    ["Field", field, "field"],
    [`A · ${part("changes").dataset.a}`, value(0), "old"],
    [`B · ${part("changes").dataset.b}`, value(1), "new"],
  ];
  const show = () =>
    data.minor.forEach((_, topic) => {
      const wanted = data.changes.filter((change) => change.topic === topic && isKept(change));
      if (part(`topic${topic}`)) table(part(`topic${topic}`), columns, wanted, { size: 12 });
    });
  input?.addEventListener("input", show);
  show();
  if (sides.length) changedLayouts(part, sides);
}

/** The value on one side. If the values are long, only the part in which they differ is marked. */
function changedText(values, side) {
  const [text, other] = [[...values[side]], [...values[1 - side]]];
  if (values[0] === values[1]) return code(values[side]);
  const shortest = Math.min(text.length, other.length);
  let [head, tail] = [0, 0];
  while (shortest > 20 && head < shortest && text[head] === other[head]) head++;
  while (shortest > 20 && head + tail < shortest && text.at(-1 - tail) === other.at(-1 - tail)) tail++;
  const piece = (start, end) => text.slice(start, end).join("");
  const end = text.length - tail;
  return el("code", null, piece(0, head), head < end && el("mark", null, piece(head, end)), piece(end));
}

function changedLayouts(part, sides) {
  const key = (tensor) => JSON.stringify([tensor.function, tensor.name]);
  const before = new Map(sides[0].tensors.map((tensor) => [key(tensor), tensor]));
  const pairs = sides[1].tensors
    .map((tensor) => [before.get(key(tensor)), tensor])
    .filter(([old, now]) => old?.layout && (old.layout !== now.layout || old.type !== now.type));
  const draw = (pair) => {
    const scale = Math.max(...pair.map((tensor, side) => rowBytes(sides[side].pictures[tensor.picture])));
    const card = (tensor, side) =>
      el(
        "div",
        { class: "card" },
        tensorSummary(tensor, sides[side].pictures, `${"AB"[side]} · ${tensor.name}`, scale),
      );
    return el("div", { class: "split even" }, pair.map(card));
  };
  part("layouts").hidden = !pairs.length;
  paged(part("memory"), pairs, 3, (some) => some.map(draw));
}

/** Returns a function that shows a change in both files. The buttons step through those that pass `isKept`. */
function diffBytes(part, sides, all, isKept) {
  const changes = all.filter((change) => change.in_main && change.offsets.some((at) => at !== null));
  const files = sides.map((side) => fileOf(side.bytes));
  const views = files.map((file, side) => {
    const regions = new Set();
    const bytes = new Set();
    for (const change of changes) {
      const [at, length] = [change.offsets[side], change.lengths[side]];
      if (at === null || at >= file.end) continue;
      if (length === null) regions.add(file.regionAt(at));
      else for (const index of range(length)) bytes.add(at + index);
    }
    return new HexView(part(`hex-${SIDES[side]}`), file, {
      mark: (at, region) => (regions.has(region) || bytes.has(at)) && "changed",
      onMove: (at) => {
        place(side, at, false);
        place(1 - side, counterpart(file, files[1 - side], at), false);
        const isHere = ({ offsets }) => offsets[side] !== null && file.regionAt(offsets[side]) === file.regionAt(at);
        caption(changes.find(isHere));
      },
    });
  });
  function place(side, at, always) {
    const status = part(`status-${SIDES[side]}`);
    if (at === null) return put(status, dim("Not stored in this file: absent, or equal to its default."));
    if (at >= files[side].end) return put(status, dim(`${hex(at)} is beyond the bytes in this report.`));
    views[side].show(at, always);
    put(status, files[side].describe(at));
  }
  function caption(change) {
    const values = change && el("span", { class: "value" }, change.values.join(" → "));
    put(part("change"), change ? [code(change.field), values, el("b", null, change.cause)] : dim("No change is here."));
  }

  let current = -1;
  const show = (change) => {
    current = changes.indexOf(change);
    (change?.offsets ?? [0, 0]).forEach((at, side) => place(side, at, true));
    caption(change);
  };
  for (const [name, step] of [
    ["previous", -1],
    ["next", 1],
  ]) {
    part(name).hidden = changes.length < 2;
    part(name).addEventListener("click", () => {
      const around = changes.map((_, n) => changes.at((Math.max(current, -step) + step * (n + 1)) % changes.length));
      show(around.find(isKept) ?? around[0]);
      keepInView(views[0].pane);
    });
  }
  show(changes[0]);
  return (change, side) =>
    jump(() => {
      show(change);
      reveal(views[side].pane);
    });
}

/** The same byte of the same field in the other file, or null. */
function counterpart(file, other, at) {
  const region = file.regionAt(at);
  const path = file.path(file.data.node[region]);
  if (path === "padding" || path === "unknown") return at;
  const field = other.find(path);
  const isAlike = (node, index) => node === field && other.kind(index).name === file.kind(region).name;
  const twin = other.data.node.findIndex(isAlike);
  return twin < 0 ? null : other.starts[twin] + Math.min(at - file.starts[region], other.data.sizes[twin] - 1);
}
