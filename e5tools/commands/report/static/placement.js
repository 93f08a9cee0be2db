// The Placement section. One answer is shown at a time, and it colours its function in the graph.

const SHOWN_REASONS = 6;

/** Give each operation of the answer's function the look that the answer has for it. */
function applyAnswer(data, answer) {
  data.functions[answer.function].operations.forEach((operation, index) => {
    operation.look = answer.looks[answer.marks[index]];
  });
}

function sharesBar({ shares, measure }) {
  const piece = (share) =>
    share.fraction !== null && el("span", { class: `fill ${share.role}`, style: { flex: 1000 * share.fraction } });
  const key = (share) =>
    el(
      "div",
      null,
      el("dt", { class: "key" }, el("i", { class: `fill ${share.role}` }), share.text, ` · ${share.operations}`),
      el("dd", null, share.percent),
    );
  return el(
    "div",
    { class: "card shares" },
    el("h3", null, `Shares of the ${measure}`),
    el("div", { class: "stack", "aria-hidden": "true" }, shares.map(piece)),
    el("dl", { class: "figures" }, shares.map(key)),
  );
}

/** The reasons as cards, above a list of the operations. Each card can narrow the list to its own operations. */
function reasonsAndOperations(answer, toOperation) {
  const clear = el("button", { type: "button", hidden: "", onclick: () => (narrow(null), list.element.focus()) });
  const list = listing(answer.operations, toOperation, [clear]);
  list.element.tabIndex = -1;
  function narrow(number) {
    list.only((row) => number === null || answer.reason_of[row] === number);
    clear.hidden = number === null;
    clear.textContent = "Only one reason ×";
  }
  const card = (number) => {
    const reason = answer.reasons[number];
    const show = () =>
      jump(
        () => (narrow(number), reveal(list.element)),
        () => narrow(null),
      );
    return el(
      "div",
      { class: `card reason ${reason.role}` },
      el("h3", null, chip(reason.outcome, reason.role), " ", reason.reason),
      cell(reason.about),
      reason.advice.length > 0 && el("div", { class: "advice" }, cell(reason.advice)),
      link(`List ${reason.operations}`, show, `List ${reason.operations}: ${reason.reason}`),
    );
  };
  const cards = el("div");
  paged(cards, range(answer.reasons.length), SHOWN_REASONS, (some) =>
    el("div", { class: "cards reasons" }, some.map(card)),
  );
  return [cards, list.element];
}

/** Returns the answer that is shown first. `onChoose` is called with each one that the user chooses later. */
function placementSection(part, data, toOperation, onChoose) {
  const answers = data.placement;
  const chooser = part("answer");
  put(
    chooser,
    answers.map((answer) => el("option", null, `${answer.status}: ${answer.title}`)),
  );
  chooser.parentNode.hidden = answers.length < 2;
  const show = () => {
    const answer = answers[chooser.selectedIndex];
    applyAnswer(data, answer);
    put(part("origin"), chip(answer.origin, answer.predicted ? "prediction" : "match"));
    put(
      part("placement"),
      answer.caveat &&
        el("p", { class: "notice prediction" }, el("b", null, "This is a prediction."), " ", answer.caveat),
      verdictLine(answer.status, answer.title, answer.why && `: ${answer.why}`),
      sharesBar(answer),
      answer.reasons.length > 0 && reasonsAndOperations(answer, toOperation),
      answer.tables.map((item) => listing(item, toOperation).element),
    );
    return answer;
  };
  for (const answer of answers.toReversed()) applyAnswer(data, answer);
  chooser.selectedIndex = Math.max(
    0,
    answers.findIndex((answer) => answer.status === "failed"),
  );
  chooser.addEventListener("change", () => onChoose(show()));
  return show();
}
