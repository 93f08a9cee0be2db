// The Bytes section: the hex view and the tree of fields, each of which follows the other.

const MAP_STEPS = 500;
const MAP_STYLES = ["m-padding", "m-known", "m-guess", "m-unknown", "m-damage"];

/** Draw the whole file as a strip. Each step has the colour of its worst byte, so that one unknown byte shows. */
function fileMap(file, onPick) {
  const levels = new Uint8Array(MAP_STEPS);
  const stepOf = (offset) => (offset / file.data.size) * MAP_STEPS;
  file.data.sizes.forEach((_, region) => {
    const kind = file.kind(region);
    const level = { damage: 4, unknown: 3, padding: 0 }[kind.name] ?? (kind.guess ? 2 : 1);
    const end = stepOf(file.starts[region + 1]);
    for (let step = Math.floor(stepOf(file.starts[region])); step < end; step++) {
      levels[step] = Math.max(levels[step], level);
    }
  });
  const paths = MAP_STYLES.map(() => "");
  levels.forEach((level, step) => (paths[level] += `M${step} 0h1v1h-1z`));
  const cursor = svg("path", { class: "m-cursor" });
  const onclick = (event) => {
    const box = strip.getBoundingClientRect();
    onPick(Math.floor(((event.clientX - box.left) / box.width) * file.data.size));
  };
  const strip = svg(
    "svg",
    { class: "map", viewBox: `0 0 ${MAP_STEPS} 1`, preserveAspectRatio: "none", "aria-hidden": "true", onclick },
    paths.map((d, level) => svg("path", { d, class: MAP_STYLES[level] })),
    cursor,
  );
  return { strip, show: (offset) => cursor.setAttribute("d", `M${stepOf(offset)} 0v1`) };
}

/** Returns a function that shows a field, which is given by its path or by an offset. */
function bytesSection(part, file) {
  let chosen = -1;
  let isShown = false;
  const map = fileMap(file, (offset) => view.move(offset));
  const tell = (offset) => {
    const canFollow = file.target(file.regionAt(offset)) >= 0;
    const follow = () => (view.follow(), part("hex").focus());
    put(part("status"), file.describe(offset), canFollow && link("follow", follow));
    map.show(offset);
  };
  const tree = new FieldTree(part("tree"), file, (field) => {
    chosen = field;
    view.show(file.starts[file.regionOf(field)]);
    tell(view.cursor);
    keepInView(part("hex"));
  });
  const view = new HexView(part("hex"), file, {
    mark: (_, region) => chosen >= 0 && file.isWithin(file.data.node[region], chosen) && "chosen",
    onMove: (offset) => {
      chosen = file.data.node[file.regionAt(offset)];
      tree.show(chosen);
      tell(offset);
      if (isShown) keepInView(part("hex"));
    },
  });
  put(part("map"), map.strip);

  const next = part("next-unknown");
  if (!file.kinds.some((kind) => kind.isOdd)) next.textContent = "Next guess";
  next.hidden = !file.kinds.some((kind) => kind.isOdd || kind.guess);
  next.addEventListener("click", () => view.nextUnknown());

  const search = (text) => {
    if (/^(0x[0-9a-f]+|\d+)$/i.test(text) && Number(text) < file.end) return [() => view.move(Number(text))];
    const wanted = text.toLowerCase();
    // `diff` names a bit field after its task. Here it is part of its register's value.
    const [, task, bits] = /^(tasks\[\d+\]\.)(.+)$/.exec(wanted) ?? [];
    const rank = (field) => {
      const note = file.main[field] < 0 ? "" : file.note(file.main[field]);
      if (task && ` ${note}`.replaceAll("(", " ").includes(` ${bits}=`) && file.path(field).startsWith(task))
        return EXACT;
      return rankText(wanted, file.path(field), `${file.path(field)} ${note}`);
    };
    const fields = ranked(file.data.step.length, rank).map((field) => () => tree.move(field));
    const offset = file.find(text) < 0 ? file.offsetOfDiffPath(text) : -1;
    return offset >= 0 && offset < file.end ? [() => view.move(offset), ...fields] : fields;
  };
  finder(part("find-field"), search, (go) => {
    const from = view.cursor;
    jump(go, () => view.move(from));
  });

  const damage = file.data.kind.findIndex((kind) => file.kinds[kind].name === "damage");
  view.move(file.starts[Math.max(damage, 0)]);
  isShown = true;
  return (path) => {
    if (typeof path === "number") return (view.move(path), reveal(part("hex")));
    const field = file.find(path);
    if (field >= 0) {
      if (!tree.open.has(field)) tree.toggle(field);
      tree.move(field);
    }
    reveal(part("tree"));
  };
}
