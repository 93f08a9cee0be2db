// Draws a tensor's memory from the lines that kinds/graph.py works out.

const MAX_TICKS = 96;

function memoryLine(line, item, scale) {
  const at = el("span", { class: "at" }, line.at);
  if (line.more) return [at, el("span", { class: "dim" }, `⋮ ${line.more}`)];
  const [data, pad] = [Number(line.data), Number(line.pad)];
  const part = (kind, bytes, style) =>
    Number(bytes) > 0 &&
    el(
      "span",
      { class: kind, title: `${thousands(bytes)} B`, style: { "flex-grow": (1000 * bytes) / (data + pad), ...style } },
      bytes / Math.max(scale, data + pad) > 0.12 && el("em", null, thousands(bytes)),
    );
  const ticks = scale / item <= MAX_TICKS ? { "--tick": `${(100 * item) / data}%` } : {};
  const width = `${Math.min(100, (100 * (data + pad)) / scale)}%`;
  return [at, el("span", { class: "line", style: { width } }, part("data", line.data, ticks), part("pad", line.pad))];
}

const rowBytes = (picture) => (picture.lines ? Number(picture.lines[0].data) + Number(picture.lines[0].pad) : 0);

/** `scale` is the number of bytes across. Two pictures that are compared have the same scale. */
function memoryPicture(picture, scale = rowBytes(picture)) {
  if (!picture.lines) return el("p", { class: "dim" }, picture.why);
  return [
    el(
      "div",
      { class: "memory", role: "img", "aria-label": picture.share },
      picture.lines.map((line) => memoryLine(line, picture.item, scale)),
    ),
    el("div", null, picture.share),
    picture.notes.map(dim),
  ];
}

function tensorSummary(tensor, pictures, name, scale) {
  return [
    el("h3", null, name, " ", chip(tensor.direction, "")),
    el("div", null, code(tensor.type), " ", el("span", { class: "dim" }, tensor.layout)),
    tensor.picture !== undefined && memoryPicture(pictures[tensor.picture], scale),
  ];
}
