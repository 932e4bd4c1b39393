// Draws the view that the address names. The address holds all state, so any view can be shared.

const VIEWS = {"": slowerNow, compare, regressions: allSteps, summarylist: list, case: casePage};
const form = document.getElementById("filters"), fold = document.getElementById("fold"), heading = document.querySelector("h1");
const knownClasses = [...new Set(data.classSets.flat())].sort();
const wordsOf = (text = "") => text.split(/[\s,]+/).filter(Boolean);
let drawnView, drawnHash, compared = {};

// The series, cases and commits that an address chooses, and notices about it.
function select(params) {
  const notices = [], chosen = data.series.find((one) => one.name === params.series);
  const series = chosen ? [chosen] : data.series.filter((one) => one.shown);
  if (params.series && !chosen) notices.push(`There are no results of ${params.series}, so all machines are shown.`);
  if (!series[0].paired) notices.push("These are raw figures, not measured in pairs. On a shared machine, a step " +
    "here may be the machine's own. asv run EXISTING measures them in pairs.");

  let cases = matching(data.cases, params.q)
    .filter((one) => having(series, one).length && (!params.family || one.family === params.family));
  if (wordsOf(params.uses).length) cases = using(cases, wordsOf(params.uses), notices);
  if (params.family) notices.push([`Only the family ${params.family}. `, make("a", {href: address("compare", {from: params.from, to: params.to})}, "Show all")]);

  const line = linesOf(series);
  // Machines may have measured different commits, and only one machine's figures compare.
  const previous = series.find((one) => one.line.length > 1 && one.line.at(-1) === line.at(-1))?.line.at(-2);
  const [from, to] = [[params.from, previous ?? line.at(-2) ?? line[0]], [params.to, line.at(-1)]].map(([name, usual]) => {
    const found = name && [({label}) => label === name, ({label}) => label === `v${name}`, ({hash}) => hash.startsWith(name)]
      .map((test) => data.commits.find(test)).find(Boolean);
    if (name && !found) notices.push(`${name} has no results, so ${usual.label} is shown.`);
    return found || usual;
  });
  return {series, cases, from, to, notices, chosen};
}

// The cases that use any of the named classes.
function using(cases, names, notices) {
  const wanted = names.flatMap((name) => {
    const near = knownClasses.filter((known) => known.toLowerCase().includes(name.toLowerCase()));
    const exact = near.filter((known) => known.length === name.length);
    if (!near.length) notices.push(`No measured case uses a class named ${name}, so nothing here speaks for it.`);
    else if (!exact.length) notices.push(`${name} stands for ${near.slice(0, 8).join(", ")}${near.length > 8 ? ` and ${near.length - 8} more` : ""}.`);
    return exact.length ? exact : near;
  });
  const unknown = cases.filter((one) => one.judged && !data.classSets[one.classes].length).length;
  if (unknown) notices.push(`Left out: ${plural(unknown, "case")} of plain functions, or with no record of classes. Filter those by name.`);
  return cases.filter((one) => data.classSets[one.classes].some((name) => wanted.includes(name)));
}

function showFilters(view, params, {from, to, chosen}) {
  if (view === "compare") compared = {from: params.from, to: params.to};
  form.hidden = fold.hidden = view === "case";
  // A phone folds the filters away, unless one is in use.
  if (params.q || params.uses || params.series) fold.ariaExpanded = true;
  for (const label of form.querySelectorAll("[data-for]")) label.hidden = !label.dataset.for.split(" ").includes(view || "front");
  document.querySelector("nav [href^='graphs.html']").href = `graphs.html#/${params.q ? `?${new URLSearchParams({q: params.q})}` : ""}`;
  const values = {...params, from: from.label, to: to.label, series: chosen?.name};
  for (const control of form.elements) {
    if (control.value !== (values[control.name] ?? "")) control.value = values[control.name] ?? "";
  }
  // Completes the last of several class names.
  const typed = (params.uses ?? "").replace(/[^\s,]*$/, "");
  document.getElementById("classes").replaceChildren(...knownClasses.map((name) => new Option("", typed + name)));
  for (const link of document.querySelectorAll("nav [data-view]")) {
    link.href = address(link.dataset.view, link.dataset.view === "compare" ? compared : {});
    link.ariaCurrent = link.dataset.view === view ? "page" : null;
  }
}

const inView = (selector) => [...document.querySelectorAll(`#view :is(${selector})`)];

// Keeps the reader's place in the history's entry, for Back and for reloading.
function remember() {
  if (location.hash !== drawnHash) return;
  history.replaceState({
    scroll: scrollY, focus: inView("a, summary").indexOf(document.activeElement),
    pages: inView(".more").map((button) => button.clicks), open: inView("details").map((details) => details.open),
  }, "");
}

function restore({scroll = 0, focus, pages = [], open = []}, fallback) {
  inView(".more").forEach((button, place) => { while (!button.hidden && button.clicks < pages[place]) button.onclick(); });
  inView("details").forEach((details, place) => { details.open = open[place] ?? details.open; });
  (inView("a, summary")[focus] ?? fallback)?.focus({preventScroll: true});
  scrollTo(0, scroll);
}

function draw() {
  const {view, params} = currentAddress();
  // asv's own addresses name a benchmark.
  if (!Object.hasOwn(VIEWS, view)) return location.replace(`graphs.html${location.hash}`);
  const selection = select(params);
  const page = VIEWS[view](selection, params), matches = view === "case" || selection.cases.length > 0;
  document.title = `${page.title} · TorchRL benchmarks`;
  heading.replaceChildren(...breakable(page.title));
  heading.className = view === "case" ? "name" : "";
  showFilters(view, params, selection);
  document.getElementById("notices").replaceChildren(...(view === "case" ? [] : selection.notices).map((text) => make("p", {class: "notice"}, text)));
  document.getElementById("summary").textContent = matches ? page.summary : "No measured case matches.";
  document.getElementById("view").replaceChildren(...(matches ? [page.content].flat().filter(Boolean) : []));
  const isChoosing = drawnView === view && form.contains(document.activeElement);
  if (history.state || !isChoosing) restore(history.state ?? {}, drawnView === undefined || isChoosing ? null : heading);
  [drawnView, drawnHash] = [view, location.hash];
}

function start() {
  for (const name of ["from", "to"]) form.elements[name].append(...versionOptions());
  fold.onclick = () => { fold.ariaExpanded = fold.ariaExpanded !== "true"; };
  form.elements.series.append(new Option(data.series[0].paired ? "All, paired" : "All, raw", ""),
    ...data.series.map((series) => new Option(series.name)));
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({target}) => {
    const {view, params} = currentAddress();
    // Both ends, so that a shared link does not change with the next release.
    const ends = view === "compare" && {from: form.elements.from.value, to: form.elements.to.value};
    // Back undoes a choice, and not each letter.
    const record = target.type === "search" ? "replaceState" : "pushState";
    history[record](null, "", address(view, {...params, ...ends, [target.name]: target.value}));
    draw();
  };
  history.scrollRestoration = "manual";
  addEventListener("click", remember);
  // These do not bubble.
  for (const event of ["toggle", "scrollend"]) addEventListener(event, remember, true);
  addEventListener("hashchange", draw);
  draw();
}

if (data.series.length) start();
else heading.textContent = "No current benchmark has results yet";
