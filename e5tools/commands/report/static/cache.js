// A cache's page. The bars are in the template, and choosing one lists only its entries.
// A bar of waste lists the wasted folders instead, since the rest of their entries may be in use.

function cachePage(part, data) {
  const bars = part("entries").closest("article").querySelectorAll(".bar");
  const flag = (shown, name) => shown && el("div", null, chip(name));
  const wasteColumns = [
    ["Size", (folder) => folder.size, "number tight"],
    ["Kind", (folder) => chip(folder.kind), "tight"],
    ["Folder", (folder) => [code(folder.path), dim(folder.reason)], "field"],
  ];
  const columns = [
    ["Size", (entry) => entry.size, "number tight"],
    [
      "State",
      (entry) => [chip(entry.status), flag(entry.unusable, "unusable"), flag(entry.synthetic, "synthetic")],
      "tight",
    ],
    ["Owner", (entry) => [entry.owner, dim(entry.build)], "field"],
    ["Runs on", (entry) => [entry.backends, dim(entry.chip)], "tight"],
    [
      "Source and entry",
      (entry) => [
        code(entry.source),
        dim(entry.path),
        entry.notes.map((note) => el("div", { class: "caution" }, note)),
      ],
      "field",
    ],
  ];
  let chosen = null;
  const showFolders = () => {
    const folders = data.wasteOfKind[chosen.dataset.bar];
    const wanted = folders.filter((folder) => matches(part("find-entry"), folder.path, folder.reason));
    table(part("entries"), wasteColumns, wanted, { size: 25 });
  };
  const showEntries = () => {
    const members = chosen
      ? data.members[chosen.dataset.chart][chosen.dataset.bar].map((index) => data.entries[index])
      : data.entries;
    const wanted = members.filter((entry) =>
      matches(
        part("find-entry"),
        entry.owner,
        entry.build,
        entry.source,
        entry.path,
        entry.status,
        entry.backends,
        entry.notes,
      ),
    );
    table(part("entries"), columns, wanted, { size: 25 });
  };
  const show = () => {
    const isWaste = chosen && Number(chosen.dataset.chart) === data.wasteChart;
    part("listed").textContent = isWaste ? "Wasted folders" : "Entries";
    (isWaste ? showFolders : showEntries)();
    for (const bar of bars) bar.setAttribute("aria-pressed", bar === chosen);
    part("clear").hidden = !chosen;
    part("clear").textContent = chosen ? `Only ${chosen.querySelector(".name").textContent} ×` : "";
  };
  for (const bar of bars) {
    bar.addEventListener("click", () => {
      chosen = bar === chosen ? null : bar;
      show();
      if (chosen) reveal(part("clear"));
    });
  }
  part("clear").addEventListener("click", () => {
    chosen = null;
    show();
    part("find-entry").focus();
  });
  part("find-entry").addEventListener("input", show);
  show();

  if (part("waste")) table(part("waste"), wasteColumns, data.waste, { size: 10 });
  if (part("recompiles")) {
    table(
      part("recompiles"),
      [
        ["Size", (group) => group.size, "number tight"],
        ["Times", (group) => group.times, "number tight"],
        ["Source", (group) => code(group.source ?? "(none recorded)")],
        ["What differs", (group) => (group.differs.length ? group.differs.map(dim) : dim("nothing that is recorded"))],
      ],
      data.recompiles,
      { size: 10 },
    );
  }
}
