// A file's bytes, regions and fields, from the columns that fields.py writes.

const BYTE_CLASSES = {
  unknown: "b-unknown",
  damage: "b-damage",
  padding: "b-padding",
  string: "b-text",
  identifier: "b-text",
  offset: "b-frame",
  length: "b-frame",
  vtable: "b-frame",
  table: "b-frame",
};
// The region of the highest rank stands for its field. A value ranks above a table, and a table above an offset.
const REGION_RANKS = { offset: 1, vtable: 1, padding: 1, length: 2, table: 3, damage: 5 };

class ByteFile {
  constructor(data) {
    this.data = data;
    this.content = atob(data.base64);
    this.starts = new Float64Array(data.sizes.length + 1);
    data.sizes.forEach((size, region) => (this.starts[region + 1] = this.starts[region] + size));
    this.end = this.starts.at(-1);
    this.spanStarts = data.spans.map(([start]) => start);
    this.hiddenStarts = data.hidden.map(([start]) => start);
    let taken = 0;
    this.spanPlaces = data.spans.map(([start, end]) => (taken += end - start) - (end - start));
    this.kinds = data.kinds.map((text) => {
      const [name, guess] = text.split(" ");
      const own = BYTE_CLASSES[name] ?? "b-value";
      const isOdd = name === "unknown" || name === "damage";
      return { name, guess, isOdd, style: guess && !isOdd ? `${own} b-guess` : own };
    });
    this.groups = new Set(data.groups);
    this.indexFields();
  }

  indexFields() {
    const { parent, node } = this.data;
    this.main = new Int32Array(parent.length).fill(-1);
    this.flags = new Array(parent.length);
    const rank = (region) => REGION_RANKS[this.kind(region).name] ?? 4;
    node.forEach((field, region) => {
      if (this.main[field] < 0 || rank(region) > rank(this.main[field])) this.main[field] = region;
      const kind = this.kind(region);
      for (let up = field; kind.isOdd && up >= 0 && this.flags[up] !== "damage"; up = parent[up]) {
        this.flags[up] = kind.name;
      }
    });
    this.children = new Map();
    parent.forEach((above, field) => {
      if (!this.children.has(above)) this.children.set(above, []);
      this.children.get(above).push(field);
    });
  }

  kind(region) {
    return this.kinds[this.data.kind[region]];
  }

  note(region) {
    return this.data.notes[this.data.note[region]];
  }

  step(field) {
    return this.data.steps[this.data.step[field]];
  }

  regionAt(offset) {
    return Math.min(floorIndex(this.starts, offset), this.data.sizes.length - 1);
  }

  /** The value of a byte, or undefined if it is left out of the report. */
  byteAt(offset) {
    const span = floorIndex(this.spanStarts, offset);
    const [start, end] = this.data.spans[span];
    return offset < end ? this.content.charCodeAt(this.spanPlaces[span] + offset - start) : undefined;
  }

  isHidden(offset) {
    const span = this.data.hidden[floorIndex(this.hiddenStarts, offset)];
    return span !== undefined && span[0] <= offset && offset < span[1];
  }

  path(field) {
    const above = this.data.parent[field];
    return (above < 0 || this.groups.has(above) ? "" : this.path(above)) + this.step(field);
  }

  isWithin(field, ancestor) {
    while (field > ancestor) field = this.data.parent[field];
    return field === ancestor;
  }

  /** The region that stands for a field. If it has no bytes of its own apart from gaps, its first region does. */
  regionOf(field) {
    const own = this.main[field];
    if (own >= 0 && !(this.children.has(field) && ["unknown", "padding"].includes(this.kind(own).name))) return own;
    return this.data.node.findIndex((node) => this.isWithin(node, field));
  }

  /** The offset of a field by the path that `diff` gives it, or -1. One that is not stored leads to its owner. */
  offsetOfDiffPath(path) {
    const { owners, keys } = this.data.diff_paths;
    for (const [name, start, facts] of owners) {
      if (!path.startsWith(name)) continue;
      if (path === name && start !== null) return start;
      const [, key, index] = /^(.*?)(?:\[(\d+)\])?$/s.exec(path.slice(name.length));
      for (const [number, offset, width, length] of facts) {
        if (keys[number] === path.slice(name.length)) return offset ?? start ?? -1;
        if (keys[number] === key && Number(index) < length) return offset + width * index;
      }
    }
    return -1;
  }

  /** The field with this path, or -1. */
  find(path) {
    return this.data.step.findIndex((_, field) => path.endsWith(this.step(field)) && this.path(field) === path);
  }

  /** Where an offset leads, or -1 for any other region. */
  target(region) {
    const found = this.kind(region).name === "offset" && / at (0x[0-9a-f]+)$/.exec(this.note(region));
    return found ? Number(found[1]) : -1;
  }

  describe(offset) {
    const region = this.regionAt(offset);
    const kind = this.kind(region);
    const size = this.data.sizes[region];
    return [
      el("b", null, hex(offset)),
      code(this.path(this.data.node[region])),
      el("span", { class: "value" }, this.note(region)),
      chip(kind.name, kind.isOdd ? kind.name : ""),
      chip(kind.guess, "guess"),
      this.isHidden(offset) && chip("redacted"),
      el("span", { class: "dim" }, `${thousands(size)} B from ${hex(this.starts[region])}`),
    ];
  }
}

const openedFiles = new Map();

/** Open a file's data once, since a diff and the page of each side use the same. */
function fileOf(data) {
  if (!openedFiles.has(data)) openedFiles.set(data, new ByteFile(data));
  return openedFiles.get(data);
}
