// Plots one field against one parameter. All points of a kind are one path, so any number of cases is quick to draw.

const PLOT = { width: 340, height: 170, left: 48, right: 16, top: 10, bottom: 34, samples: 300 };
const FUNCTIONS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "//": (a, b) => Math.floor(a / b),
  "%": (a, b) => a - Math.floor(a / b) * b,
  min: Math.min,
  max: Math.max,
  ceil_div: (a, b) => Math.ceil(a / b),
  align: (a, b) => Math.ceil(a / b) * b,
};

function evaluate(tree, point) {
  if (typeof tree !== "object") return Number(tree);
  if (tree.role === "parameter") return point[tree.of[0]];
  return FUNCTIONS[tree.role](...tree.of.map((operand) => evaluate(operand, point)));
}

/** The indexes of the parameters in a formula. Without a formula, all of them are given. */
function usedParameters(tree, parameters) {
  const used = (node) => (typeof node !== "object" ? [] : node.role === "parameter" ? node.of : node.of.flatMap(used));
  return range(parameters.length).filter((index) => !tree || used(tree).includes(index));
}

/** A parameter's values as numbers. Words are numbered in order of appearance, and kept in `labels`. */
function numbered({ name, values }) {
  const isWord = (value) => value !== null && (value === "" || !Number.isFinite(Number(value)));
  if (!values.some(isWord)) return { name, numbers: values.map((value) => (value === null ? NaN : Number(value))) };
  const labels = [...new Set(values)];
  return { name, labels, numbers: values.map((value) => labels.indexOf(value)) };
}

const shortNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;

function axis(numbers, from, to, wantsLog) {
  const known = numbers.filter(Number.isFinite);
  const low = known.reduce((a, b) => Math.min(a, b), Infinity);
  const high = known.reduce((a, b) => Math.max(a, b), -Infinity);
  const isLog = wantsLog && low > 0;
  const warp = isLog ? Math.log2 : (value) => value;
  const span = warp(high) - warp(low) || 1;
  // Sizes and extents here go by powers of two, and so do the ticks.
  let step = 2 ** Math.ceil(Math.log2(span / 5));
  if (isLog || known.every(Number.isInteger)) step = Math.max(step, 1);
  const first = Math.ceil(warp(low) / step) * step;
  const ticks = range(6)
    .map((index) => first + index * step)
    .filter((tick) => tick <= warp(high));
  return {
    low,
    high,
    isLog,
    ticks: ticks.length > 1 ? ticks.map((tick) => (isLog ? 2 ** tick : tick)) : [low, high],
    place: (value) => from + ((warp(value) - warp(low)) / span) * (to - from),
  };
}

/** The law along one parameter, with the others as they are in `point`. */
function lawPath(tree, point, along, x, y) {
  const wanted = range(PLOT.samples + 1).map((index) => {
    const share = index / PLOT.samples;
    return Math.round(x.isLog ? x.low * (x.high / x.low) ** share : x.low + (x.high - x.low) * share);
  });
  const places = [...new Set([...wanted, point[along]])]
    .sort((a, b) => a - b)
    .map((value) => [x.place(value), y.place(evaluate(tree, point.with(along, value)))])
    .filter((place) => place.every(Number.isFinite));
  return places
    .map(([px, py], index) => `${index ? "L" : "M"}${px.toFixed(1)} ${clamp(py, -1e4, 1e4).toFixed(1)}`)
    .join("");
}

/** Returns the element, and a function that redraws it for another chosen case. */
function plot(law, parameters, along, isLog, choose) {
  const { width, height, left, right, top, bottom } = PLOT;
  const { name, numbers, labels } = parameters[along];
  const values = law.values.map((value) => (value === null ? NaN : Number(value)));
  const x = axis(numbers, 8 + left, width - right, isLog && !labels);
  const y = axis(values, height - bottom - 8, top, isLog);
  const cases = range(values.length)
    .filter((index) => Number.isFinite(numbers[index] + values[index]))
    .sort((a, b) => numbers[a] - numbers[b] || values[a] - values[b]);
  const dots = (some) =>
    some.map((i) => `M${x.place(numbers[i]).toFixed(1)} ${y.place(values[i]).toFixed(1)}h0`).join("");
  const [line, near, chosenDot] = ["law", "near", "chosen"].map((kind) => svg("path", { class: kind }));
  const tickText = (tick) => (Math.abs(tick) < 1e5 ? String(Number(tick.toPrecision(5))) : shortNumber(tick));
  const picture = svg(
    "svg",
    {
      class: "plot",
      viewBox: `0 0 ${width} ${height}`,
      tabindex: 0,
      role: "application",
      "aria-label": `${law.fields[0]} against ${name}. Left and right arrows choose a case.`,
    },
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${left} ${y.place(tick)}H${width - 4}` }),
      svg("text", { x: left - 5, y: y.place(tick) + 4, "text-anchor": "end" }, tickText(tick)),
    ]),
    x.ticks.map((tick) =>
      svg(
        "text",
        { x: x.place(tick), y: height - bottom + 13, "text-anchor": "middle" },
        labels ? String(labels[tick]).slice(0, 12) : tickText(tick),
      ),
    ),
    svg("path", { class: "grid", d: `M${left} ${height - bottom}H${width - 4}` }),
    svg("text", { class: "title", x: (left + width) / 2, y: height - 4, "text-anchor": "middle" }, name),
    svg("svg", { width, height: height - bottom }, line),
    svg("path", { class: "far", d: dots(cases) }),
    near,
    chosenDot,
  );

  // A parameter that was tied to this one cannot be held while this one moves.
  const kinds = (...lists) => new Set(numbers.map((_, index) => lists.map((list) => list[index]).join())).size;
  const isTied = (other) => kinds(numbers, other) === kinds(numbers) && kinds(other) === kinds(numbers);
  const held = usedParameters(law.tree, parameters).filter(
    (which) => which !== along && (law.tree || !isTied(parameters[which].numbers)),
  );
  if (law.timed) line.setAttribute("stroke-dasharray", "2 4");
  let chosen = 0;
  picture.addEventListener("click", (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    const distance = (index) => Math.hypot(x.place(numbers[index]) - at.x, y.place(values[index]) - at.y);
    if (cases.length) choose(cases.reduce((best, index) => (distance(index) < distance(best) ? index : best)));
  });
  const by = (steps) => () => cases.length && choose(cases[clamp(cases.indexOf(chosen) + steps, 0, cases.length - 1)]);
  onKeys(picture, { ArrowLeft: by(-1), ArrowRight: by(1), Home: by(-Infinity), End: by(Infinity) });

  function show(index) {
    chosen = index;
    const point = parameters.map((parameter) => parameter.numbers[index]);
    const isNear = (other) => held.every((which) => Object.is(parameters[which].numbers[other], point[which]));
    near.setAttribute("d", dots(cases.filter(isNear)));
    chosenDot.setAttribute("d", dots(cases.filter((other) => other === index)));
    if (law.tree && !labels) line.setAttribute("d", lawPath(law.tree, point, along, x, y));
    // A time has no law to draw, so the cases that differ only in this parameter are joined.
    if (law.timed && !labels) {
      line.setAttribute("d", dots(cases.filter(isNear)).replaceAll("h0M", "L").replace("h0", ""));
    }
  }
  return { picture, show };
}
