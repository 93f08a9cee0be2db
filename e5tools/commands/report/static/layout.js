// Places a function's operations and tensors in layers from top to bottom, in time linear in their number.

const NODE = { width: 196, height: 34, column: 216, layer: 52, margin: 14, lane: 48 };

function connect(fn, tensors) {
  const nodes = [];
  const edges = [];
  const ofTensor = new Map();
  const add = (node) => nodes[nodes.push({ ...node, above: [], below: [] }) - 1];
  const tensor = (index) => {
    if (!ofTensor.has(index)) ofTensor.set(index, add({ tensor: tensors[index] }));
    return ofTensor.get(index);
  };
  const join = (from, to, style) => {
    edges.push({ from, to, style });
    from.below.push(to);
    to.above.push(from);
  };
  const operations = [];
  for (const operation of fn.operations) {
    const reads = [...new Set(operation.reads)].map(tensor);
    const updates = (operation.updates ?? []).map(tensor);
    const node = add({ operation });
    for (const read of reads) join(read, node, "flow");
    for (const update of updates) join(update, node, "update");
    // An HWX's task may read what an earlier one left in scratch memory or L2, which is no tensor.
    for (const earlier of operation.after ?? []) join(operations[earlier], node, "flow");
    for (const written of operation.writes) join(node, tensor(written), "flow");
    operations.push(node);
  }
  fn.ports.forEach(tensor);
  return { nodes, edges, operations };
}

/** Nodes come in the order of the file, so an edge to an earlier one closes a loop and sets no layer. */
function assignLayers(nodes) {
  for (const node of nodes) node.layer = node.above.reduce((low, up) => Math.max(low, (up.layer ?? -1) + 1), 0);
  for (const node of nodes) {
    // A tensor that no operation writes is put just above its first use, and not at the top.
    if (!node.above.length && node.below.length) {
      node.layer = Math.max(0, node.below.reduce((high, down) => Math.min(high, down.layer), Infinity) - 1);
    }
  }
  const layers = [];
  for (const node of nodes) (layers[node.layer] ??= []).push(node);
  return Array.from(layers, (layer) => layer ?? []);
}

function layOut(fn, tensors) {
  const { nodes, edges, operations } = connect(fn, tensors);
  const layers = assignLayers(nodes);
  let columns = 1;
  for (const layer of layers) {
    for (const node of layer) {
      const placed = node.above.filter((up) => up.column !== undefined);
      node.wish = placed.length ? placed.reduce((least, up) => Math.min(least, up.column), Infinity) : Infinity;
    }
    layer.sort((one, other) => (one.wish === other.wish ? 0 : one.wish - other.wish));
    let free = 0;
    for (const node of layer) {
      node.column = node.wish === Infinity ? free : Math.max(free, node.wish);
      free = node.column + 1;
      node.x = NODE.lane + node.column * NODE.column;
      node.y = NODE.margin + node.layer * NODE.layer;
    }
    columns = Math.max(columns, free);
  }
  const order = layers.flat();
  order.forEach((node, index) => (node.index = index));
  const width = 2 * NODE.lane + (columns - 1) * NODE.column + NODE.width;
  return {
    nodes: order,
    operations,
    layers,
    edges,
    width,
    height: 2 * NODE.margin + (layers.length - 1) * NODE.layer + NODE.height,
  };
}

/** An edge between neighbouring layers is a curve. A longer one runs down to the left of its target's column. */
function edgePath({ from, to }) {
  const layers = to.layer - from.layer;
  if (layers === 1) {
    const shift = clamp(from.column - to.column, -1, 1) * NODE.width * 0.3;
    const [x0, y0] = [from.x + NODE.width / 2 - shift, from.y + NODE.height];
    const x1 = to.x + NODE.width / 2 + shift;
    return `M${x0} ${y0}C${x0} ${y0 + 12} ${x1} ${to.y - 16} ${x1} ${to.y - 5}V${to.y}`;
  }
  const lane = to.x - (to.column ? 12 : 14 + (Math.abs(layers) % 5) * 7);
  const [y0, y1] = [from.y + NODE.height, to.y + NODE.height / 2];
  return `M${from.x + 24} ${y0}v7H${lane}V${y1}H${to.x}`;
}
