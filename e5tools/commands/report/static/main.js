// Shows the page that the address names. A page's data is parsed, and the page built, when it is first shown.

const BUILDERS = { program: programPage, diff: diffPage, corpus: corpusPage, cache: cachePage };
const articles = [...document.querySelectorAll("article")];
const parsedPages = new Map();
const builtPages = new Set();

function pageData(index) {
  if (!parsedPages.has(index)) parsedPages.set(index, JSON.parse(articles[index].querySelector("script").textContent));
  return parsedPages.get(index);
}

function build(article, index) {
  const parts = new Map([...article.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
  BUILDERS[article.dataset.view]((name) => parts.get(name), pageData(index));
  const sections = [...article.querySelectorAll("section:not([hidden])")];
  put(
    article.querySelector(".sections"),
    sections.map((section) => el("a", { href: `#${section.id}` }, section.querySelector("h2").textContent)),
  );
}

function showPage() {
  const target = document.getElementById(location.hash.slice(1));
  const index = Math.max(0, articles.indexOf(target?.closest("article")));
  articles.forEach((article, other) => (article.hidden = other !== index));
  document
    .querySelectorAll(".tabs a")
    .forEach((tab, other) => tab.setAttribute("aria-current", other === index && "page"));
  if (!builtPages.has(index)) {
    builtPages.add(index);
    build(articles[index], index);
  }
  if (target?.matches("section")) target.scrollIntoView();
  else scrollTo(0, 0);
}

document.getElementById("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
});
addEventListener("hashchange", showPage);
showPage();
