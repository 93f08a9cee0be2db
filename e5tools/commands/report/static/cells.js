// Draws the cells and tables that cells.py describes. `toOperation` is a function that leads to one in the graph.

const LISTING_ROWS = 8;

/** The content of a cell. A list becomes lines, and a cell with a `node` becomes a link into the graph. */
function cell(value, toOperation) {
  if (!value || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((line) => line && el("div", null, cell(line, toOperation)));
  if (value.parts) return value.parts.map((piece) => cell(piece, toOperation));
  if (value.node) return link(code(value.text), () => toOperation(value.node), `${value.text}, in the graph`);
  return value.role === "code" ? code(value.text) : el("span", { class: value.role }, value.text);
}

function cellText(value) {
  if (!value || typeof value !== "object") return value || "";
  return Array.isArray(value) ? value.map(cellText).join(" ") : (value.text ?? cellText(value.parts));
}

/** A titled table, which has a filter if it is long. `only` narrows it to the rows whose indexes pass a test. */
function listing({ title, head, rows, numbers, note }, toOperation, tools = []) {
  const body = el("div");
  const input = el("input", { type: "search", placeholder: "Filter", "aria-label": `Filter: ${title}` });
  const isWide = (index) => rows.some((row) => cellText(row[index]).length > 16);
  const kindOf = (index) => (numbers.includes(index) ? "number" : isWide(index) && "field");
  const columns = head.map(
    (name, index) => rows.some((row) => row[index]) && [name, (row) => cell(row[index], toOperation), kindOf(index)],
  );
  let isWanted = () => true;
  const show = () => {
    const wanted = rows.filter((row, index) => isWanted(index) && (!input.value || matches(input, row.map(cellText))));
    table(body, columns, wanted, { size: LISTING_ROWS });
  };
  input.addEventListener("input", show);
  show();
  const header = el(
    "header",
    null,
    el("h3", null, title),
    tools,
    el("span", { class: "spacer" }),
    rows.length > 3 && input,
  );
  const element = el("div", { class: "listing" }, header, body, dim(note));
  return { element, only: (test) => ((isWanted = test), show()) };
}

/** A list of names with their values. A fact without a value is left out. */
function factList(facts) {
  const known = facts.filter((fact) => fact && fact[1]);
  return el(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => [el("dt", null, name), el("dd", null, value)]),
  );
}

const verdictLine = (status, ...content) =>
  el("p", { class: `verdict ${status}` }, el("b", null, status), " ", el("span", null, content));
