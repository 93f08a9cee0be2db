// Helpers that search, that keep what was found in the window, and that let the browser's Back return from it.

const [NO_MATCH, PARTIAL, EXACT] = [0, 1, 2];

function rankText(wanted, ...texts) {
  const lower = texts.flat().map((text) => text?.toLowerCase() ?? "");
  return lower.includes(wanted) ? EXACT : lower.some((text) => text.includes(wanted)) ? PARTIAL : NO_MATCH;
}

/** The indexes below `length` that match, the best first. */
function ranked(length, rank) {
  const ranks = range(length).map(rank);
  return range(length)
    .filter((index) => ranks[index] > NO_MATCH)
    .sort((one, other) => ranks[other] - ranks[one]);
}

/** Make `input` a search box. Enter goes to the next result of `search`, and Shift+Enter to the one before. */
function finder(input, search, go) {
  const count = el("span", { class: "dim count", "aria-live": "polite" });
  input.after(count);
  let found = null;
  let at = -1;
  input.addEventListener("input", () => {
    found = null;
    count.textContent = "";
    input.removeAttribute("aria-invalid");
  });
  input.addEventListener("keydown", (event) => {
    const text = input.value.trim();
    if (event.key !== "Enter" || !text) return;
    if (!found) [found, at] = [search(text), event.shiftKey ? 0 : -1];
    if (!found.length) {
      count.textContent = "no match";
      return input.setAttribute("aria-invalid", "true");
    }
    at = (at + found.length + (event.shiftKey ? -1 : 1)) % found.length;
    count.textContent = `${thousands(at + 1)} of ${thousands(found.length)}`;
    go(found[at]);
  });
}

/** Scroll the window to the section, list or card that holds `pane`. A section that is too tall loses its header. */
function keepInView(pane) {
  const section = pane.closest("section, .listing, .law-card");
  const banner = pane.closest("article").querySelector(".mark")?.offsetHeight ?? 0;
  const { top, bottom } = section.getBoundingClientRect();
  const body = pane.closest(".split, .law-card") ?? pane;
  const first = bottom - top > innerHeight - banner ? body.getBoundingClientRect().top : top;
  scrollBy(0, Math.min(Math.max(0, bottom - innerHeight), first - banner - 4));
}

function reveal(pane) {
  keepInView(pane);
  pane.focus({ preventScroll: true });
}

const visits = [];

/** Do `go` as a step in the browser's history. Back then returns here, and calls `restore`. */
function jump(go, restore = () => {}) {
  const [top, focus] = [scrollY, document.activeElement];
  const back = () => {
    restore();
    focus.focus({ preventScroll: true });
    scrollTo(0, top);
  };
  history.replaceState({ visit: visits.push(back) - 1 }, "");
  history.pushState({ visit: visits.push(go) - 1 }, "");
  go();
}

addEventListener("popstate", (event) => visits[event.state?.visit]?.());
