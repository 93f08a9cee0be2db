// The graph. Only the part that is in view is drawn. `onChoose` and `onOpen` are called with a node.

const MAX_EDGES = 1500;
const BACKENDS = { ane: "Neural Engine", cpu: "CPU", gpu: "GPU", glue: "glue", unknown: "unknown backend" };

/** An operation's colour and its words. They come from the placement, or else from the backend that the file states. */
const lookOf = (operation) => operation.look ?? { role: operation.backend, text: BACKENDS[operation.backend] };

class GraphView {
  constructor(pane, { pictures, onChoose, onOpen }) {
    Object.assign(this, { pane, pictures, onChoose });
    this.prefix = `${pane.closest("article").id}-node-`;
    this.sheet = el("div", { class: "sheet" });
    put(pane, this.sheet);
    pane.tabIndex = 0;
    pane.setAttribute("role", "listbox");
    pane.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(pane);
    pane.addEventListener("click", (event) => {
      const index = event.target.closest("[data-node]")?.dataset.node;
      if (index) this.choose(this.graph.nodes[index]);
    });
    const by = (steps) => () => {
      const { nodes } = this.graph;
      this.choose(nodes[clamp(this.chosen?.index + steps, 0, nodes.length - 1)]);
    };
    const along = (side, steps) => () => (this.chosen?.[side].length ? this.choose(this.chosen[side][0]) : by(steps)());
    onKeys(pane, {
      ArrowUp: along("above", -1),
      ArrowDown: along("below", 1),
      ArrowLeft: by(-1),
      ArrowRight: by(1),
      Home: by(-Infinity),
      End: by(Infinity),
      Enter: () => this.chosen && onOpen(this.chosen),
    });
  }

  show(graph) {
    this.graph = graph;
    this.sheet.style.width = `${graph.width}px`;
    this.sheet.style.height = `${graph.height}px`;
    this.pane.scrollTo(0, 0);
    // The first choice is what most readers come for: a fault, a refusal, or else padding.
    const isPadded = (node) => node.layer < 6 && node.column < 2 && this.pictures[node.tensor?.picture]?.padded;
    const first = (test) => graph.operations.find((node) => test(node.operation));
    const notable = first((item) => item.fault) ?? first((item) => item.look?.fails);
    this.choose(notable ?? graph.nodes.find(isPadded) ?? graph.nodes[0]);
  }

  choose(node) {
    const { pane } = this;
    this.chosen = node;
    if (node) {
      // A node that is near comes just into view, and one that is far away goes to the middle.
      const near = clamp(pane.scrollTop, node.y + NODE.layer + NODE.height - pane.clientHeight, node.y - NODE.layer);
      const isFar = Math.abs(near - pane.scrollTop) > 2 * NODE.layer;
      pane.scrollTop = isFar ? node.y + (NODE.height - pane.clientHeight) / 2 : near;
      pane.scrollLeft = clamp(pane.scrollLeft, node.x + NODE.column - pane.clientWidth, node.x - NODE.lane);
      pane.setAttribute("aria-activedescendant", this.prefix + node.index);
    }
    this.draw();
    this.onChoose(node);
  }

  draw() {
    const { graph, pane } = this;
    if (!graph) return;
    const [left, top] = [pane.scrollLeft - NODE.column, pane.scrollTop - 2 * NODE.layer];
    const width = Math.min(pane.clientWidth + 2 * NODE.column, graph.width - left);
    const height = Math.min(pane.clientHeight + 4 * NODE.layer, graph.height - top);
    const crosses = (one, other, start, length) =>
      Math.max(one, other) >= start && Math.min(one, other) <= start + length;
    const inView = (from, to) => crosses(from.y, to.y, top, height) && crosses(from.x, to.x, left, width + NODE.lane);
    const isChosen = (edge) => edge.from === this.chosen || edge.to === this.chosen;
    const edges = graph.edges.filter((edge) => inView(edge.from, edge.to));
    const drawn = [
      ...edges.filter((edge) => !isChosen(edge)).slice(-MAX_EDGES),
      ...edges.filter(isChosen).slice(0, MAX_EDGES),
    ];
    const arrow = `url(#${this.prefix}arrow)`;
    const lines = svg(
      "svg",
      {
        viewBox: `${left} ${top} ${width} ${height}`,
        width,
        height,
        "aria-hidden": "true",
        style: { left: `${left}px`, top: `${top}px` },
      },
      svg(
        "marker",
        {
          id: `${this.prefix}arrow`,
          viewBox: "0 0 6 6",
          refX: 6,
          refY: 3,
          markerWidth: 7,
          markerHeight: 7,
          markerUnits: "userSpaceOnUse",
          orient: "auto-start-reverse",
        },
        svg("path", { d: "M0 0L6 3L0 6z" }),
      ),
      drawn.map((edge) =>
        svg("path", {
          d: edgePath(edge),
          class: `edge ${edge.style}${isChosen(edge) ? " chosen" : ""}`,
          "marker-end": arrow,
          "marker-start": edge.style === "update" && arrow,
        }),
      ),
    );
    const layers = graph.layers.slice(
      Math.max(0, Math.floor(top / NODE.layer)),
      Math.ceil((top + height) / NODE.layer),
    );
    put(
      this.sheet,
      lines,
      layers
        .flat()
        .filter((node) => inView(node, node))
        .map((node) => this.drawNode(node)),
    );
  }

  drawNode(node) {
    const { operation, tensor } = node;
    const look = operation && lookOf(operation);
    const kinds = operation ? ["op", look.role, operation.fault && "fault"] : ["tensor", tensor.direction && "port"];
    const attributes = {
      class: ["node", ...kinds].filter(Boolean).join(" "),
      role: "option",
      id: this.prefix + node.index,
      "data-node": node.index,
      title: (operation ?? tensor).name,
      "aria-selected": String(node === this.chosen),
      style: { left: `${node.x}px`, top: `${node.y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` },
    };
    const isPadded = this.pictures[tensor?.picture]?.padded;
    const detail = operation
      ? [operation.fault, look.text, operation.label].filter(Boolean).join(" · ")
      : [tensor.direction, tensor.type].filter(Boolean).join(" · ");
    return el(
      "div",
      attributes,
      el("b", null, (operation ?? tensor).name),
      detail && el("small", null, isPadded && el("i", { class: "pad", title: "padded" }), detail),
    );
  }
}
