// A scrolling list that holds only the rows in view.

const ROW_HEIGHT = 20;

class Rows {
  constructor(pane, drawRow) {
    this.pane = pane;
    this.drawRow = drawRow;
    this.length = 0;
    this.window = el("div", { class: "window" });
    this.sheet = el("div", { class: "sheet" }, this.window);
    put(pane, this.sheet);
    pane.addEventListener("scroll", () => this.draw(false));
    new ResizeObserver(() => this.draw()).observe(pane);
  }

  get perPage() {
    return Math.max(1, Math.floor(this.pane.clientHeight / ROW_HEIGHT) - 1);
  }

  resize(length) {
    this.length = length;
    this.sheet.style.height = `${length * ROW_HEIGHT}px`;
  }

  draw(changed = true) {
    const first = Math.max(0, Math.floor(this.pane.scrollTop / ROW_HEIGHT) - 4);
    if (!changed && first === this.first) return;
    this.first = first;
    const count = clamp(this.perPage + 10, 0, Math.max(0, this.length - first));
    this.window.style.top = `${first * ROW_HEIGHT}px`;
    put(
      this.window,
      range(count).map((index) => this.drawRow(first + index)),
    );
  }

  /** Bring a row into view: by as little as will do if it is near, and else to a third of the way down. */
  show(row, always = false) {
    const { scrollTop, clientHeight } = this.pane;
    const top = row * ROW_HEIGHT;
    const near = clamp(scrollTop, top + 2 * ROW_HEIGHT - clientHeight, top);
    const isFar = always || Math.abs(near - scrollTop) > 2 * ROW_HEIGHT;
    this.pane.scrollTop = isFar ? top - Math.floor(this.perPage / 3) * ROW_HEIGHT : near;
    this.draw();
  }
}
