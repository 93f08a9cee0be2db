// The hex view. `onMove` is called for each move that the user makes, and `mark` gives a byte a class.

const WIDE_HEX = 556;

class HexView {
  constructor(pane, file, { onMove, mark }) {
    Object.assign(this, { pane, file, onMove, mark, cursor: 0, width: 0 });
    this.digits = Math.max(6, file.data.size.toString(16).length);
    this.rows = new Rows(pane, (row) => this.drawRow(row));
    pane.tabIndex = 0;
    pane.setAttribute("role", "application");
    this.fit();
    new ResizeObserver(() => this.fit()).observe(pane);
    pane.addEventListener("click", (event) => {
      if (event.target.dataset.at) this.move(Number(event.target.dataset.at));
    });
    const by =
      (rows, bytes = 0) =>
      () =>
        this.step(rows * this.width + bytes);
    onKeys(pane, {
      ArrowLeft: by(0, -1),
      ArrowRight: by(0, 1),
      ArrowUp: by(-1),
      ArrowDown: by(1),
      PageUp: () => by(-this.rows.perPage)(),
      PageDown: () => by(this.rows.perPage)(),
      Home: () => this.move(0),
      End: () => this.move(file.end - 1),
      n: () => this.move(file.starts[file.regionAt(this.cursor) + 1]),
      p: () => this.move(file.starts[Math.max(0, file.regionAt(this.cursor) - 1)]),
      u: () => this.nextUnknown(),
      Enter: () => this.follow(),
    });
  }

  /** Use 16 bytes a row if they fit, and else 8. An extra row after a span stands for the bytes that are left out. */
  fit() {
    const width = this.pane.clientWidth >= WIDE_HEX ? 16 : 8;
    if (width === this.width || (this.width && !this.pane.clientWidth)) return;
    this.width = width;
    let rows = 0;
    this.firstRows = this.file.data.spans.map(([start, end]) => {
      const first = rows;
      rows += Math.ceil((end - start) / width) + (end < this.file.data.size ? 1 : 0);
      return first;
    });
    this.rows.resize(rows);
    this.show(this.cursor);
  }

  drawRow(row) {
    const { file } = this;
    const span = floorIndex(this.firstRows, row);
    const [start, end] = file.data.spans[span];
    const first = start + (row - this.firstRows[span]) * this.width;
    if (first >= end) {
      const gap = (file.spanStarts[span + 1] ?? file.data.size) - end;
      return el("div", { class: "row gap" }, `… ${thousands(gap)} bytes left out`);
    }
    const cells = [];
    const letters = [];
    let region = file.regionAt(first);
    for (let at = first; at < Math.min(first + this.width, end); at++) {
      if (at >= file.starts[region + 1]) region++;
      const value = file.byteAt(at);
      const isHidden = file.isHidden(at);
      const edge = at === file.starts[region] && "edge";
      const kinds = [file.kind(region).style, edge, this.mark(at, region), at === this.cursor && "cursor"];
      const attributes = { class: kinds.filter(Boolean).join(" "), "data-at": at };
      cells.push(el("span", attributes, isHidden ? "××" : value.toString(16).padStart(2, "0")));
      letters.push(
        el("span", attributes, isHidden ? "×" : value > 31 && value < 127 ? String.fromCharCode(value) : "·"),
      );
    }
    return el(
      "div",
      { class: "row" },
      el("span", { class: "at" }, first.toString(16).padStart(this.digits, "0")),
      el("span", { class: "cells", style: { width: `${this.width * 3}ch` } }, cells),
      el("span", { class: "letters" }, letters),
    );
  }

  show(offset, always = false) {
    const { file } = this;
    this.cursor = clamp(offset, 0, file.end - 1);
    const span = floorIndex(file.spanStarts, this.cursor);
    const [start, end] = file.data.spans[span];
    this.rows.show(this.firstRows[span] + Math.floor((Math.min(this.cursor, end) - start) / this.width), always);
  }

  move(offset) {
    this.cursor = clamp(offset, 0, this.file.end - 1);
    this.onMove(this.cursor);
    this.show(this.cursor);
  }

  /** Move by `bytes`, and skip the bytes that are left out. */
  step(bytes) {
    const { file } = this;
    const to = clamp(this.cursor + bytes, 0, file.end - 1);
    const span = floorIndex(file.spanStarts, to);
    if (file.byteAt(to) !== undefined) this.move(to);
    else this.move(bytes > 0 ? file.spanStarts[span + 1] : file.data.spans[span][1] - 1);
  }

  jumpTo(offset) {
    const from = this.cursor;
    jump(
      () => this.move(offset),
      () => this.move(from),
    );
  }

  follow() {
    const target = this.file.target(this.file.regionAt(this.cursor));
    if (target >= 0) this.jumpTo(target);
  }

  /** Go to the next damaged or unknown region. If the file has none, go to the next guess. */
  nextUnknown() {
    const { file } = this;
    const regions = file.data.sizes.length;
    const hasOdd = file.kinds.some((kind) => kind.isOdd);
    const from = file.regionAt(this.cursor);
    for (let step = 1; step <= regions; step++) {
      const region = (from + step) % regions;
      if (hasOdd ? file.kind(region).isOdd : file.kind(region).guess) return this.jumpTo(file.starts[region]);
    }
  }
}
