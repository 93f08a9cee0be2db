// The tree of a file's fields. `onMove` is called with each field that the user chooses.

const byName = new Intl.Collator("en", { numeric: true }).compare;

class FieldTree {
  constructor(pane, file, onMove) {
    Object.assign(this, { pane, file, onMove, open: new Set(), sorted: new Set(), chosen: -1 });
    this.prefix = `${pane.closest("article").id}-field-`;
    this.rows = new Rows(pane, (row) => this.drawRow(row));
    pane.tabIndex = 0;
    pane.setAttribute("role", "tree");
    this.flatten();
    pane.addEventListener("click", (event) => {
      const field = Number(event.target.closest("[data-field]")?.dataset.field ?? -1);
      if (field < 0) return;
      if (event.target.matches(".twist") || field === this.chosen) this.toggle(field);
      this.move(field);
    });
    const by = (rows) => this.move(this.shown[clamp(this.shown.indexOf(this.chosen) + rows, 0, this.shown.length - 1)]);
    onKeys(pane, {
      ArrowUp: () => by(-1),
      ArrowDown: () => by(1),
      PageUp: () => by(-this.rows.perPage),
      PageDown: () => by(this.rows.perPage),
      Home: () => by(-Infinity),
      End: () => by(Infinity),
      Enter: () => this.toggle(this.chosen),
      ArrowRight: () => (this.open.has(this.chosen) ? by(1) : this.toggle(this.chosen)),
      ArrowLeft: () => {
        const above = file.data.parent[this.chosen];
        if (this.open.has(this.chosen)) this.toggle(this.chosen);
        else if (above >= 0) this.move(above);
      },
    });
  }

  /** A field's parts in the file's order. Elements and records are sorted, since FlatBuffers writes them backwards. */
  parts(field) {
    const { file } = this;
    const parts = file.children.get(field) ?? [];
    if (!this.sorted.has(field) && (file.groups.has(field) || parts.every((part) => /^\[\d/.test(file.step(part))))) {
      parts.sort((one, other) => byName(file.step(one), file.step(other)));
    }
    this.sorted.add(field);
    return parts;
  }

  flatten() {
    this.shown = [];
    const visit = (field) => {
      this.shown.push(field);
      if (this.open.has(field)) this.parts(field).forEach(visit);
    };
    this.parts(-1).forEach(visit);
    this.rows.resize(this.shown.length);
  }

  toggle(field) {
    if (!this.file.children.has(field)) return;
    if (!this.open.delete(field)) this.open.add(field);
    this.flatten();
    this.rows.draw();
  }

  drawRow(row) {
    const { file } = this;
    const field = this.shown[row];
    let depth = 0;
    for (let up = file.data.parent[field]; up >= 0; up = file.data.parent[up]) depth++;
    const parts = file.children.get(field);
    const region = file.main[field];
    const flag = file.flags[field];
    const isOpen = this.open.has(field);
    const attributes = {
      class: "row",
      role: "treeitem",
      id: this.prefix + field,
      "data-field": field,
      "aria-level": depth + 1,
      "aria-selected": String(field === this.chosen),
      "aria-expanded": parts && String(isOpen),
      style: { "padding-left": `${Math.min(depth, 12) * 14 + 4}px` },
    };
    const hasNote = region >= 0 && !(parts && file.kind(region).name === "unknown");
    const isGap = !parts && ["padding", "unknown"].includes(file.path(field));
    return el(
      "div",
      attributes,
      el("span", { class: "twist", "aria-hidden": "true" }, parts ? (isOpen ? "▾" : "▸") : ""),
      el("span", { class: "name" }, depth ? file.step(field).replace(/^\./, "") : file.step(field)),
      flag && chip(parts ? `has ${flag}` : flag, flag),
      region >= 0 && chip(file.kind(region).guess, "guess"),
      el("span", { class: "dim" }, isGap ? "" : hasNote ? file.note(region) : `(${thousands(parts.length)})`),
    );
  }

  show(field) {
    const { parent } = this.file.data;
    const opened = this.open.size;
    for (let up = parent[field]; up >= 0; up = parent[up]) this.open.add(up);
    if (this.open.size !== opened) this.flatten();
    this.chosen = field;
    this.pane.setAttribute("aria-activedescendant", this.prefix + field);
    this.rows.show(this.shown.indexOf(field));
  }

  move(field) {
    this.show(field);
    this.onMove(field);
  }
}
