// The Simulation section: the range and the error of each layer, in two plots that share one chosen layer.

const LAYER_PLOT = { height: 250, left: 66, right: 12, top: 12, bottom: 26 };
const FP16_SMALLEST_NORMAL = 2 ** -14;

const isNumber = (value) => value !== undefined && value !== null;
const magnitude = (layer) => Math.max(-layer.min, Number(layer.max));

/** A vertical axis that is logarithmic on both sides of zero. It reaches a little beyond fp16's limits. */
function rangeAxis(layers, limit) {
  const sizes = layers.map(magnitude).filter((size) => size > 0 && size < Infinity);
  const smallest = clamp(
    sizes.reduce((a, b) => Math.min(a, b), 1),
    FP16_SMALLEST_NORMAL / 8,
    1,
  );
  const knee = 10 ** Math.floor(Math.log10(smallest));
  const warp = (value) => Math.asinh(value / knee);
  const end = warp(sizes.reduce((a, b) => Math.max(a, b), limit) * 20);
  const step = Math.ceil(end / 12);
  const powers = range(45)
    .map((index) => knee * 10 ** (1 + step * index))
    .filter((tick) => warp(tick) < end && Math.abs(warp(tick) - warp(limit)) > end / 9 && warp(tick) > end / 9);
  const text = (tick) => (tick < 1e-3 || tick > 1e5 ? tick.toExponential(0) : thousands(Number(tick.toPrecision(1))));
  return {
    share: (value) => clamp(0.5 + warp(value) / end / 2, 0, 1),
    ticks: [
      [0, "0"],
      ...powers.flatMap((tick) => [
        [tick, text(tick)],
        [-tick, `−${text(tick)}`],
      ]),
    ],
  };
}

/** A vertical axis in decibels. Its two ends stand for no error at all, and for a value that is lost. */
function errorAxis(layers) {
  const all = layers
    .flatMap((layer) => [layer.snr, layer.added])
    .filter(isNumber)
    .map(Number);
  const known = all.filter(Number.isFinite);
  const high = Math.ceil(known.reduce((a, b) => Math.max(a, b), 20) / 20) * 20;
  const low = Math.floor(known.reduce((a, b) => Math.min(a, b), 0) / 20) * 20;
  const step = 20 * Math.ceil((high - low) / 140);
  const ticks = range(Math.floor((high - low) / step) + 1).map((index) => low + index * step);
  return {
    share: (value) => clamp(0.1 + (0.8 * (value - low)) / (high - low), 0, 1),
    ticks: [[Infinity, "exact"], [-Infinity, "lost"], ...ticks.map((tick) => [tick, `${tick} dB`])],
  };
}

function rangeMarks(layers, limit, x, y, width) {
  const bars = { fits: "", beyond: "", spoilt: "", overflows: "" };
  let flags = "";
  layers.forEach((layer, index) => {
    if (!isNumber(layer.max)) return;
    const size = magnitude(layer);
    const kind = layer.overflows ? "overflows" : size <= limit ? "fits" : size < Infinity ? "beyond" : "spoilt";
    const [low, high] = Number.isNaN(size) ? [-Infinity, Infinity] : [layer.min, layer.max];
    bars[kind] += `M${x(index)} ${y(low) + 1}V${y(high) - 1}`;
    if (layer.overflows) flags += `M${x(index)} ${y(Infinity) + 1}l-5 -9h10z`;
  });
  const thickness = clamp(0.7 * (x(1) - x(0)), 1, 14);
  const { left, right } = LAYER_PLOT;
  const across = (kind, value, text) => [
    svg("path", { class: kind, d: `M${left} ${y(value)}H${width - right}` }),
    text && svg("text", { class: kind, x: left - 6, y: y(value) + 4, "text-anchor": "end" }, text),
  ];
  const hasTiny = layers.some((layer) => magnitude(layer) > 0 && magnitude(layer) < FP16_SMALLEST_NORMAL);
  return [
    Object.entries(bars).map(([kind, d]) => svg("path", { class: kind, d, "stroke-width": thickness })),
    svg("path", { class: "flags", d: flags }),
    across("limit", limit, thousands(limit)),
    across("limit", -limit, `−${thousands(limit)}`),
    hasTiny && [across("subnormal", FP16_SMALLEST_NORMAL), across("subnormal", -FP16_SMALLEST_NORMAL)],
  ];
}

function errorMarks(layers, x, y) {
  const points = (key) =>
    layers.flatMap((layer, index) => (isNumber(layer[key]) ? `${x(index)} ${y(layer[key])}` : []));
  const dots = (key) =>
    points(key)
      .map((point) => `M${point}h0`)
      .join("");
  return [
    svg("path", { class: "added", d: dots("added") }),
    svg("path", { class: "so-far", d: `M${points("snr").join("L")}` }),
    svg("path", { class: "so-far points", d: dots("snr") }),
  ];
}

/** A plot with one place for each layer. It is drawn at its real width, so that its text keeps its size. */
function layerPlot(name, layers, axis, marks, { choose, open }) {
  const { height, left, right, top, bottom } = LAYER_PLOT;
  const picture = svg("svg", { height, width: "100%", "aria-hidden": "true" });
  const label = `${name}. Left and right arrows choose a layer, and Enter shows it in the graph.`;
  const element = el("div", { class: "layer-plot", tabindex: 0, role: "application", "aria-label": label }, picture);
  const cursor = svg("path", { class: "cursor" });
  let [width, chosen] = [0, 0];
  const x = (index) => left + ((index + 0.5) * (width - left - right)) / layers.length;
  const y = (value) => Math.round(height - bottom - axis.share(Number(value)) * (height - top - bottom));
  const show = (index) => cursor.setAttribute("d", `M${x((chosen = index))} ${top - 10}V${height - bottom + 4}`);
  const draw = () => {
    if (!element.clientWidth || element.clientWidth === width) return;
    width = element.clientWidth;
    put(
      picture,
      axis.ticks.map(([value, text]) => [
        svg("path", { class: "grid", d: `M${left} ${y(value)}H${width - right}` }),
        svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, text),
      ]),
      svg("text", { x: left, y: height - 6 }, "first layer"),
      svg("text", { x: width - right, y: height - 6, "text-anchor": "end" }, `layer ${thousands(layers.length)}`),
      marks(x, y, width),
      cursor,
    );
    show(chosen);
  };
  new ResizeObserver(draw).observe(element);
  element.addEventListener("click", (event) => {
    const at = (event.clientX - element.getBoundingClientRect().left - left) / (width - left - right);
    choose(Math.floor(at * layers.length));
  });
  const by = (steps) => () => choose(chosen + steps);
  const page = Math.ceil(layers.length / 20);
  onKeys(element, {
    ArrowLeft: by(-1),
    ArrowRight: by(1),
    PageUp: by(-page),
    PageDown: by(page),
    Home: by(-Infinity),
    End: by(Infinity),
    Enter: () => open(chosen),
  });
  return { element, show, draw };
}

function layerPlots({ layers, limit, against }, toOperation) {
  const reading = el("p", { class: "status reading", "aria-live": "polite" });
  const open = (index) => layers[index].node && toOperation(layers[index].node);
  const plots = [];
  const choose = (wanted) => {
    const index = clamp(wanted, 0, layers.length - 1);
    const { name, kind, node, overflows, range, error } = layers[index];
    for (const plot of plots) plot.show(index);
    const place = el("span", { class: "dim" }, `${kind}, layer ${thousands(index + 1)}`);
    const figures = [range, error].map((text) => text && el("span", null, text));
    put(reading, cell({ text: name, role: "code", node }, toOperation), place, overflows && chip("overflows"), figures);
  };
  const key = (kind, text) => el("span", { class: "key" }, el("i", { class: kind }), text);
  const add = (title, keys, axis, marks) => {
    plots.push(layerPlot(title, layers, axis, marks, { choose, open }));
    return [el("header", null, el("h3", null, title), keys), plots.at(-1).element];
  };
  const some = (test) => layers.some((layer) => isNumber(layer.max) && !layer.overflows && test(magnitude(layer)));
  const rangeKeys = [
    key("fits", "least to greatest value"),
    key("limit", "fp16's limits"),
    some((size) => size > 0 && size < FP16_SMALLEST_NORMAL) && key("subnormal", "fp16 loses digits within this"),
    layers.some((layer) => layer.overflows) && key("overflows", "overflows here"),
    some((size) => !(size < Infinity)) && key("spoilt", "passes on infinity or NaN"),
    some((size) => size > limit && size < Infinity) && key("beyond", "too large for fp16, but has a wider type"),
  ];
  const errorKeys = [key("so-far", "with all error so far"), key("dot added", "with only the error that it adds")];
  const card = el(
    "div",
    { class: "card layers" },
    layers.some((layer) => isNumber(layer.max)) &&
      add("Range of each layer", rangeKeys, rangeAxis(layers, limit), (...at) => rangeMarks(layers, limit, ...at)),
    reading,
    layers.filter((layer) => isNumber(layer.snr)).length > 1 &&
      add(`Signal to noise against ${against}`, errorKeys, errorAxis(layers), (x, y) => errorMarks(layers, x, y)),
  );
  // The first overflow is chosen at the start, or else the layer that comes nearest to one.
  const largest = layers.reduce(
    (best, layer, index) => (magnitude(layer) > (magnitude(layers[best]) || 0) ? index : best),
    0,
  );
  const first = layers.findIndex((layer) => layer.overflows);
  choose(first < 0 ? largest : first);
  return { card, draw: () => plots.forEach((plot) => plot.draw()) };
}

function simulationSection(part, simulation, toOperation) {
  const plots = simulation.layers.length > 0 && layerPlots(simulation, toOperation);
  put(
    part("simulation"),
    verdictLine(
      simulation.status,
      cell(simulation.conclusion),
      simulation.remarks.map((remark) => dim(cell(remark))),
    ),
    plots.card,
    simulation.tables.map((item) => listing(item, toOperation).element),
  );
  plots.draw?.();
}
