// A program's page.

const MAX_NEIGHBOURS = 24;

function programPage(part, data) {
  const toField = data.bytes && bytesSection(part, fileOf(data.bytes));
  const toLine = data.source && sourceSection(part, data.source);
  const showLine = (line) => jump(() => toLine(line));
  const open = (item) => (item.field === undefined ? showLine(item.line) : jump(() => toField(item.field)));
  if (part("graph")) graphSection(part, data, open);
  if (part("ports")) portsSection(part("ports"), data, showLine);
  if (data.weights) weightsSection(part, data.weights);
  if (part("memory")) memorySection(part, data, open);
}

function graphSection(part, data, open) {
  const itemOf = (node) => node.operation ?? node.tensor;
  const neighbours = (title, nodes) => {
    const go = (node) => () => jumpTo(chooser.selectedIndex, node.index, () => reveal(part("graph")));
    const links = nodes.slice(0, MAX_NEIGHBOURS).map((node) => [link(itemOf(node).name, go(node)), " "]);
    const more = nodes.length > MAX_NEIGHBOURS && `and ${thousands(nodes.length - MAX_NEIGHBOURS)} more`;
    return nodes.length > 0 && [title, [links, more]];
  };
  const inspect = (node) => {
    if (!node) return put(part("inspector"), dim("This function has no operations and no ports."));
    const { operation, tensor } = node;
    const item = itemOf(node);
    const facts = [
      ["name", operation?.label],
      ...(operation?.facts ?? [["buffer", tensor?.place]]),
      ...(operation?.constants ?? []).map(({ key, text, line }) => [
        key,
        [code(text), " ", line && link(`line ${line}`, () => open({ line }))],
      ]),
      neighbours("from", node.above),
      neighbours("to", node.below),
      ["in the file", link(item.field === undefined ? `line ${item.line}` : "show its bytes", () => open(item))],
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
    onOpen: (node) => open(itemOf(node)),
  });

  const chooser = part("function");
  put(
    chooser,
    data.functions.map((fn) => el("option", null, fn.name)),
  );
  chooser.hidden = data.functions.length < 2;
  const laidOut = [];
  const graphOf = (index) => (laidOut[index] ??= layOut(data.functions[index], data.tensors));
  const show = () => view.show(graphOf(chooser.selectedIndex));
  chooser.addEventListener("change", show);
  show();

  function jumpTo(fn, index, then) {
    const goTo = (...place) => () => {
      chooser.selectedIndex = place[0];
      if (view.graph !== graphOf(place[0])) show();
      view.choose(view.graph.nodes[place[1]]);
      then();
    };
    jump(goTo(fn, index), goTo(chooser.selectedIndex, view.chosen?.index));
  }

  // An operation's own name comes before a tensor's, and that before one of the constants that it takes.
  const rank = (wanted, { operation, tensor }) => {
    if (operation?.label?.toLowerCase() === wanted) return EXACT + 1;
    const own = rankText(wanted, (operation ?? tensor).name, operation?.label);
    return Math.max(own, rankText(wanted, operation?.constant_names ?? []) - 0.5);
  };
  const search = (text) => {
    const places = data.functions.flatMap((_, fn) => graphOf(fn).nodes.map((node) => ({ fn, node })));
    return ranked(places.length, (index) => rank(text.toLowerCase(), places[index].node)).map((index) => places[index]);
  };
  finder(part("find-node"), search, ({ fn, node }) => jumpTo(fn, node.index, () => keepInView(part("graph"))));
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
function sourceSection(part, lines) {
  const pane = part("source");
  let chosen = 0;
  const rows = new Rows(pane, (row) =>
    el("div", { class: row + 1 === chosen ? "row chosen" : "row" }, el("span", { class: "at" }, row + 1), lines[row]),
  );
  rows.resize(lines.length);
  pane.style.height = `${Math.min(lines.length + 1, 24) * ROW_HEIGHT}px`;
  rows.draw();
  const choose = (line) => {
    chosen = line;
    rows.show(line - 1);
  };
  /** Lines are wider than the pane, and an operation's name is at the end of its line. */
  const scrollToText = (text) => {
    const line = pane.querySelector(".chosen").lastChild;
    const start = line.data.toLowerCase().indexOf(text.toLowerCase());
    const match = new Range();
    match.setStart(line, Math.min(start, line.length));
    match.setEnd(line, Math.min(start + text.length, line.length));
    pane.scrollLeft = 0;
    pane.scrollLeft = match.getBoundingClientRect().right - pane.getBoundingClientRect().right + 40;
  };

  // A line that defines or names the word comes first, then one that uses it, then one that only contains it.
  const search = (text) => {
    const wanted = text.toLowerCase();
    const word = new RegExp(`(?<!\\w)${wanted.replace(/\W/g, "\\$&")}(?!\\w)`);
    const rank = (row) => {
      const line = lines[row].toLowerCase();
      if (!line.includes(wanted)) return NO_MATCH;
      if (line.includes(`> ${wanted} = `) || line.includes(`("${wanted}")`)) return EXACT + 1;
      return word.test(line) ? EXACT : PARTIAL;
    };
    return ranked(lines.length, rank);
  };
  finder(part("find-line"), search, (row) => {
    const [from, text] = [chosen, part("find-line").value.trim()];
    jump(
      () => (choose(row + 1), scrollToText(text), keepInView(pane)),
      () => choose(from),
    );
  });
  return (line) => {
    choose(line);
    reveal(pane);
  };
}
