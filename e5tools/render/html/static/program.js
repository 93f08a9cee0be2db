// A program's page.

const MAX_NEIGHBOURS = 24;

function programPage(part, data) {
  const showField = data.bytes && bytesSection(part, fileOf(data.bytes));
  const showLine = data.source && sourceSection(part("source"), data.source);
  const open = (thing) => (thing.field === undefined ? showLine(thing.line) : showField(thing.field));
  if (part("graph")) graphSection(part, data, open);
  if (part("ports")) portsSection(part("ports"), data, showLine);
  if (part("memory")) memorySection(part, data, open);
}

function graphSection(part, data, open) {
  const thingOf = (node) => node.operation ?? node.tensor;
  const neighbours = (title, nodes) => {
    const go = (node) => () => (view.choose(node), part("graph").focus());
    const links = nodes.slice(0, MAX_NEIGHBOURS).map((node) => [link(thingOf(node).name, go(node)), " "]);
    const more = nodes.length > MAX_NEIGHBOURS && `and ${thousands(nodes.length - MAX_NEIGHBOURS)} more`;
    return nodes.length > 0 && [title, [links, more]];
  };
  const inspect = (node) => {
    if (!node) return put(part("inspector"), dim("This function has no operations and no ports."));
    const { operation, tensor } = node;
    const thing = thingOf(node);
    const facts = [
      ...(operation?.facts ?? [["buffer", tensor?.place]]),
      neighbours("from", node.above),
      neighbours("to", node.below),
      ["in the file", link(thing.field === undefined ? `line ${thing.line}` : "show its bytes", () => open(thing))],
    ];
    put(
      part("inspector"),
      tensor
        ? tensorSummary(tensor, data.pictures, tensor.name)
        : el("h3", null, operation.name, " ", chip(BACKENDS[operation.backend], `op ${operation.backend}`)),
      el(
        "dl",
        { class: "facts" },
        facts.filter((fact) => fact && fact[1]).map(([name, value]) => [el("dt", null, name), el("dd", null, value)]),
      ),
    );
  };
  const view = new GraphView(part("graph"), {
    pictures: data.pictures,
    onChoose: inspect,
    onOpen: (node) => open(thingOf(node)),
  });

  const chooser = part("function");
  put(
    chooser,
    data.functions.map((fn) => el("option", null, fn.name)),
  );
  chooser.hidden = data.functions.length < 2;
  const show = () => view.show(layOut(data.functions[chooser.selectedIndex], data.tensors));
  chooser.addEventListener("change", show);
  show();

  const input = part("find-node");
  onEnter(input, () => {
    const { nodes } = view.graph;
    const test = (index, wanted) => thingOf(nodes[index]).name.toLowerCase().includes(wanted);
    findNext(
      input,
      nodes.length,
      () => view.chosen?.index,
      test,
      (index) => view.choose(nodes[index]),
    );
  });
}

function portsSection(host, data, showLine) {
  const { ports } = data;
  const has = (key) => ports.some((port) => port[key]);
  const statement = (port) => {
    const text = port.direction === "output" && / (= .*?\))(?:\[|;|$)/.exec(data.source[port.line - 1] ?? "")?.[1];
    return text && el("div", { class: "dim statement" }, text);
  };
  const stated = (port) => [
    code(port.stated),
    " ",
    port.line && [link(`line ${port.line}`, () => showLine(port.line)), statement(port)],
  ];
  table(
    host,
    [
      new Set(ports.map((port) => port.function)).size > 1 && ["Function", (port) => port.function],
      ["Port", (port) => [el("b", null, port.name), dim(port.direction)]],
      has("compiled") && ["Compiled", (port) => [code(port.compiled), dim(port.layout)]],
      has("stated") && [host.dataset.source || "MIL", stated],
      (has("status") || ports.some((port) => port.notes?.length)) && [
        has("status") ? "Agreement" : "Notes",
        (port) => [chip(port.status), port.notes.map(dim)],
      ],
    ],
    ports,
    { size: 20 },
  );
}

function memorySection(part, data, open) {
  const card = (tensor) =>
    el(
      "div",
      { class: "card" },
      tensorSummary(
        tensor,
        data.pictures,
        link(tensor.name, () => open(tensor)),
      ),
    );
  const portsFirst = data.tensors.toSorted((one, other) => !one.direction - !other.direction);
  const show = () => {
    const wanted = portsFirst.filter(
      (tensor) =>
        matches(part("find-tensor"), tensor.name, tensor.type) &&
        (!part("only-padded").checked || data.pictures[tensor.picture].padded),
    );
    paged(part("memory"), wanted, 9, (some) => el("div", { class: "cards" }, some.map(card)));
  };
  part("find-tensor").addEventListener("input", show);
  part("only-padded").addEventListener("change", show);
  show();
}

/** Returns a function that shows a line, counting from 1. */
function sourceSection(pane, lines) {
  let chosen = 0;
  const rows = new Rows(pane, (row) =>
    el("div", { class: row + 1 === chosen ? "row chosen" : "row" }, el("span", { class: "at" }, row + 1), lines[row]),
  );
  rows.resize(lines.length);
  pane.style.height = `${Math.min(lines.length + 1, 24) * ROW_HEIGHT}px`;
  rows.draw();
  return (line) => {
    chosen = line;
    rows.show(line - 1);
    reveal(pane);
  };
}
