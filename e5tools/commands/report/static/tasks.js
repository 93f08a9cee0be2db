// The Tasks and Registers sections of an HWX. The registers are those of the task that is chosen in the graph.

function tasksSection(part, { status, reason, tables }, toOperation) {
  put(
    part("tasks"),
    status && verdictLine(status, reason),
    tables.map((item) => listing(item, toOperation).element),
  );
}

/** Returns a function that shows the registers of a task. `toOffset` leads to a place in the bytes. */
function registersSection(part, { tasks, words }, toOffset) {
  let task = null;
  const place = ({ at, name, default: standing }) =>
    at === null
      ? [chip("default", ""), dim(standing)]
      : link(hex(task.offset + at), () => toOffset(task.offset + at), `The bytes of ${name}`);
  const name = (word) => [
    [code(word.name), " ", word.untested && chip("untested", "guess")],
    dim([word.block, hex(word.address)].filter(Boolean).join(" · ")),
  ];
  const columns = [
    ["Register", name, "field"],
    ["In the file", place, "tight"],
    ["Word", (word) => code(word.value), "tight"],
    ["Fields", (word) => code(cell(word.fields)), "fields"],
  ];
  const show = () => {
    const isWanted = (word) =>
      (word.at !== null || part("defaults").checked) &&
      matches(part("find-register"), word.name, word.block, hex(word.address), cellText(word.fields));
    table(part("registers"), columns, task.words.map((index) => words[index]).filter(isWanted), { size: 12 });
  };
  for (const name of ["defaults", "find-register"]) part(name).addEventListener("input", show);
  const showTask = (index) => {
    task = tasks[index] ?? { words: [], header: "This task is beyond those whose registers the report lists" };
    part("task-name").textContent = `of task ${index}`;
    part("task-header").textContent = task.header;
    show();
  };
  showTask(0);
  return showTask;
}
