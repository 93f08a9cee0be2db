// A program's page, with the sections for its graph, its ports and its memory.

const MAX_NEIGHBOURS = 24;

function programPage(part, data) {
  const toField = data.bytes && bytesSection(part, fileOf(data.bytes));
  const toLine = data.source && sourceSection(part, data.source);
  const showLine = (line) => jump(() => toLine(line));
  const open = (item) => (item.field === undefined ? showLine(item.line) : jump(() => toField(item.field)));
  const toOperation = (place) => graph.toOperation(place);
  // The placement comes first, since it gives the graph its colours.
  const answer = part("placement") && placementSection(part, data, toOperation, (other) => graph.show(other.function));
  const showTask = part("registers") && registersSection(part, data.tasks, (offset) => open({ field: offset }));
  const onChoose = (node, graph) => showTask && node?.operation && showTask(graph.operations.indexOf(node));
  const graph = part("graph") && graphSection(part, data, { open, onChoose }, answer?.function ?? 0);
  if (part("tasks")) tasksSection(part, data.tasks, toOperation);
  if (data.simulation) simulationSection(part, data.simulation, toOperation);
  if (part("ports")) portsSection(part("ports"), data, showLine);
  if (data.weights) weightsSection(part, data.weights);
  if (part("memory")) memorySection(part, data, open);
}

/** The key to the colours of a function's operations, with the number of each. */
function graphLegend(operations) {
  const counts = new Map();
  for (const operation of operations) {
    const { role, text } = lookOf(operation);
    if (text) counts.set(text, [role, (counts.get(text)?.[1] ?? 0) + 1]);
    if (operation.fault) counts.set(operation.fault, ["fault", (counts.get(operation.fault)?.[1] ?? 0) + 1]);
  }
  return [...counts]
    .sort((one, other) => other[1][1] - one[1][1])
    .map(([text, [role, count]]) =>
      el("span", { class: "key" }, el("i", { class: `op ${role}` }), text, " ", el("small", null, thousands(count))),
    );
}

/** What the inspector says of a node. `toNode` leads to another node, and `open` to a place in the file. */
function describeNode(node, pictures, toNode, open) {
  const { operation, tensor } = node;
  const item = operation ?? tensor;
  const neighbours = (title, nodes) => {
    const links = nodes.slice(0, MAX_NEIGHBOURS).map((other) => {
      const name = other.tensor?.name ?? [other.operation.name, other.operation.label].filter(Boolean).join(" ");
      const label = `${title} the ${other.tensor ? "tensor" : "operation"} ${name}`;
      return el(
        "div",
        null,
        link(name || "(no name)", () => toNode(other), label),
      );
    });
    const more = nodes.length > MAX_NEIGHBOURS && `and ${thousands(nodes.length - MAX_NEIGHBOURS)} more`;
    return nodes.length > 0 && [title, [links, more]];
  };
  const look = operation && lookOf(operation);
  const stated = [...(look?.facts ?? []), ...(operation?.facts ?? [["buffer", tensor?.place]])];
  return [
    tensor
      ? tensorSummary(tensor, pictures, tensor.name)
      : el("h3", null, operation.name, " ", chip(look.text, `op ${look.role}`), " ", chip(operation.fault, "fails")),
    factList([
      ["name", operation?.label],
      ...stated.map(([name, value]) => [name, cell(value)]),
      neighbours("from", node.above),
      neighbours("to", node.below),
      ["in the file", link(item.field === undefined ? `line ${item.line}` : "show its bytes", () => open(item))],
      ...(operation?.constants ?? []).map(({ key, text, line }) => [
        key,
        [code(text), " ", line && link(`line ${line}`, () => open({ line }), `line ${line}, which defines ${key}`)],
      ]),
    ]),
  ];
}

/** Returns `show`, which draws a function anew, and `toOperation`, which leads to an operation by its place. */
function graphSection(part, data, { open, onChoose }, firstFunction) {
  const [pane, chooser] = [part("graph"), part("function")];
  const toNode = (node) => jumpTo(chooser.selectedIndex, node.index, () => reveal(pane));
  const nothing = dim("This function has no operations and no ports.");
  const view = new GraphView(pane, {
    pictures: data.pictures,
    onChoose: (node) => {
      put(part("inspector"), node ? describeNode(node, data.pictures, toNode, open) : nothing);
      onChoose(node, view.graph);
    },
    onOpen: (node) => open(node.operation ?? node.tensor),
  });

  put(
    chooser,
    data.functions.map((fn) => el("option", null, fn.name)),
  );
  chooser.hidden = data.functions.length < 2;
  const laidOut = [];
  const graphOf = (index) => (laidOut[index] ??= layOut(data.functions[index], data.tensors));
  function show(fn) {
    chooser.selectedIndex = fn;
    put(part("legend"), graphLegend(data.functions[fn].operations));
    view.show(graphOf(fn));
  }
  chooser.addEventListener("change", () => show(chooser.selectedIndex));
  show(firstFunction);

  function jumpTo(fn, index, then) {
    const goTo =
      (...place) =>
      () => {
        if (view.graph !== graphOf(place[0])) show(place[0]);
        view.choose(view.graph.nodes[place[1]]);
        then();
      };
    jump(goTo(fn, index), goTo(chooser.selectedIndex, view.chosen?.index));
  }

  // An operation's own name ranks above a tensor's, and a tensor's above that of a constant that an operation takes.
  const rank = (wanted, { operation, tensor }) => {
    if (operation?.label?.toLowerCase() === wanted) return EXACT + 1;
    const own = rankText(wanted, (operation ?? tensor).name, operation?.label);
    return Math.max(own, rankText(wanted, operation?.constant_names ?? []) - 0.5);
  };
  const search = (text) => {
    const places = data.functions.flatMap((_, fn) => graphOf(fn).nodes.map((node) => ({ fn, node })));
    return ranked(places.length, (index) => rank(text.toLowerCase(), places[index].node)).map((index) => places[index]);
  };
  finder(part("find-node"), search, ({ fn, node }) => jumpTo(fn, node.index, () => keepInView(pane)));
  return { show, toOperation: ([fn, index]) => jumpTo(fn, graphOf(fn).operations[index].index, () => reveal(pane)) };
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
    port.line && [
      link(`line ${port.line}`, () => showLine(port.line), `line ${port.line}, ${port.name}`),
      statement(port),
    ],
    !port.compiled && dim(port.layout),
  ];
  table(
    host,
    [
      new Set(ports.map((port) => port.function)).size > 1 && ["Function", (port) => port.function],
      ["Port", (port) => [el("b", null, port.name), dim(port.direction)], "field"],
      has("compiled") && ["Compiled", (port) => [code(port.compiled), dim(port.layout)]],
      has("stated") && [host.dataset.source || "MIL", stated],
      (has("status") || ports.some((port) => port.notes?.length)) && [
        host.dataset.source ? "Agreement" : "Notes",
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
  const portsFirst = data.tensors
    .filter((tensor) => tensor.picture !== undefined)
    .sort((one, other) => !one.direction - !other.direction);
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
