// A corpus's page. One case is chosen at a time, in every plot.

const MAX_FIELD_NAMES = 6;

function support(law) {
  const title = "How many cases agree with the formula beyond those needed to fit it";
  return el("span", { class: "chip", title }, `support ${thousands(law.support)}`);
}

function corpusPage(part, data) {
  const stated = data.parameters.length ? data.parameters : [{ name: "case", values: range(data.cases.length) }];
  const parameters = stated.map(numbered);
  const caseText = (index) => data.parameters.map(({ name, values }) => `${name}=${values[index] ?? "none"}`).join(" ");
  let chosen = middleCase(parameters, data.cases.length);
  let listeners = [];
  const choose = (index) => {
    chosen = index;
    for (const listener of listeners) listener(index);
  };

  const card = (law) => {
    const against = usedParameters(part("unused").checked ? null : law.tree, parameters);
    const plots = against.map((along) => plot(law, parameters, along, part("log").checked, choose));
    const reading = el("p", { class: "reading" });
    listeners.push(...plots.map((one) => one.show), (index) => {
      const value = law.values[index];
      put(
        reading,
        el(
          "b",
          null,
          value === null ? "absent" : law.timed ? String(Number(Number(value).toPrecision(4))) : thousands(value),
        ),
        " in ",
        data.cases[index],
        " ",
        el("span", { class: "dim" }, caseText(index)),
      );
    });
    reading.setAttribute("aria-live", "off");
    for (const { picture } of plots) {
      picture.addEventListener("focus", () => reading.setAttribute("aria-live", "polite"));
      picture.addEventListener("blur", () => reading.setAttribute("aria-live", "off"));
    }
    const [first, ...others] = law.fields.toSorted(
      (a, b) => matches(part("find-law"), b) - matches(part("find-law"), a),
    );
    const more = others.length > MAX_FIELD_NAMES ? ` and ${thousands(others.length - MAX_FIELD_NAMES)} more` : "";
    return el(
      "div",
      { class: "card law-card", style: { "--plots": plots.length } },
      el(
        "h3",
        null,
        code(first),
        law.formula && [" = ", el("code", { class: "formula" }, law.formula)],
        " ",
        law.formula ? support(law) : chip(law.timed ? "measured" : "no law", "unknown"),
      ),
      law.group && el("p", { class: "dim" }, `In the group ${law.group}`),
      others.length > 0 && dim(`Also ${others.slice(0, MAX_FIELD_NAMES).join(", ")}${more}`),
      law.notes.map((note) => el("p", { class: "notice warning" }, note)),
      el(
        "div",
        { class: "plots" },
        plots.map((one) => one.picture),
      ),
      reading,
    );
  };
  const show = () => {
    const wanted = data.laws.filter((law) => matches(part("find-law"), law.fields, law.formula));
    const draw = (some) => {
      listeners = [];
      const cards = some.map(card);
      choose(chosen);
      return el("div", { class: "laws" }, cards);
    };
    paged(part("laws"), wanted, 12, draw, data.laws.length ? undefined : "No numeric field varies among these cases.");
  };
  for (const name of ["find-law", "unused", "log"]) part(name).addEventListener("input", show);
  show();

  if (part("thresholds")) {
    const columns = ["Field", "Before", "After"].map((title, index) => [title, (row) => code(row[index])]);
    table(part("thresholds"), columns, data.thresholds, { size: 20 });
  }
  // Choosing a case in the table shows it in the plot that was used last, under that plot's law.
  let lastPlot = null;
  part("laws").addEventListener("focusin", (event) => (lastPlot = event.target.closest(".plot") ?? lastPlot));
  const pick = (index) => () => {
    const before = chosen;
    const target = lastPlot?.isConnected ? lastPlot : (part("laws").querySelector(".plot") ?? part("find-law"));
    jump(
      () => (choose(index), reveal(target)),
      () => choose(before),
    );
  };
  table(
    part("cases"),
    [
      ["Case", (index) => link(data.cases[index], pick(index))],
      ...data.parameters.map(({ name, values }) => [name, (index) => values[index], "number"]),
    ],
    range(data.cases.length),
    { size: 20 },
  );
}

/** The case that is nearest to the median of every parameter. The law's line through it runs among the others. */
function middleCase(parameters, cases) {
  const distances = new Array(cases).fill(0);
  for (const { numbers } of parameters) {
    const sorted = numbers.filter(Number.isFinite).sort((a, b) => a - b);
    const [median, span] = [sorted[sorted.length >> 1], sorted.at(-1) - sorted[0] || 1];
    numbers.forEach(
      (number, index) => (distances[index] += Number.isFinite(number) ? Math.abs(number - median) / span : 1),
    );
  }
  return distances.reduce((best, distance, index) => (distance < distances[best] ? index : best), 0);
}
