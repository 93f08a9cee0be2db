// The MIL section: the program's text, with a search.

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
    pane.scrollLeft = 0;
    rows.show(line - 1);
  };
  /** Scroll sideways to a match. Lines are wider than the pane, and an operation's name ends its line. */
  const scrollToText = (text) => {
    const line = pane.querySelector(".chosen").lastChild;
    const start = line.data.toLowerCase().indexOf(text.toLowerCase());
    const match = new Range();
    match.setStart(line, Math.min(start, line.length));
    match.setEnd(line, Math.min(start + text.length, line.length));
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
