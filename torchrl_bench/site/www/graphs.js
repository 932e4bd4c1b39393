// What site/graphs.py makes asv's scripts call, and keyboard support for asv's buttons.
"use strict";

function asText(value) {
  return String(value ?? "").replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

// asv's index, with only the series that have figures of a benchmark. Paired ones come first.
function indexOf(benchmark) {
  const index = $.asv.main_json, graphs = index.benchmarks[benchmark].series.map((n) => index.graph_param_list[n]);
  const params = Object.entries(index.params).map(([name, values]) =>
    [name, values.filter((value) => graphs.some((graph) => graph[name] === value))]);
  return {...index, graph_param_list: graphs, params: Object.fromEntries(params)};
}

function isPublished(benchmark) {
  if (Object.hasOwn($.asv.main_json.benchmarks, benchmark)) return true;
  $("#title").text(benchmark);
  $("#error-message").text("This benchmark has no figures.");
  return false;
}

function commitLabel(hash) {
  const revision = Number($.asv.get_revision(hash));
  return Object.entries($.asv.main_json.tags).find(([, tagged]) => tagged === revision)?.[0] ?? hash;
}

function commitLink(hash) {
  const index = $.asv.main_json;
  return hash && index.commit_links[index.revision_to_hash[$.asv.get_revision(hash)]];
}

// The panel has a button for each, and one for the last.
function lacksCommits(revisions) {
  return $(".panel-heading").filter((_, {textContent}) => textContent === "commit").parent().find("button").length <= revisions.length;
}

function sideBySide(plot, series, {points, pointsize}) {
  const all = plot.getData(), shift = (all.indexOf(series) - (all.length - 1) / 2) * series.bars.barWidth;
  for (let place = 0; series.bars.show && place < points.length; place += pointsize) {
    if (points[place] !== null) points[place] += shift;
  }
}

function describeGraph(benchmark, lines) {
  const {code, floor, unit, paired} = $.asv.main_json.benchmarks[benchmark];
  const series = paired ? {} : {series: `${indexOf(benchmark).params.machine[0]}, raw`};
  const query = new URLSearchParams({q: benchmark, measure: "all", ...series});
  const warning = !lines.length ? "These choices have no figures." : lines.some((line) => line.raw) &&
    "This shows raw figures, not measured in pairs. On a shared machine, a step in them may be the machine's own.";
  $("#about").text(`${code} ${floor ? `Figures under ${floor.toLocaleString("en")} ${unit} count as equal. ` : ""}`).append(
    $("<a>", {href: `index.html#/summarylist?${query}`, text: "Its cases, with their steps and causes"}),
    warning && $("<strong>", {text: warning}) || "");
}

function filterGrid(typed) {
  const all = Object.values($.asv.main_json.benchmarks).map(({name, code, classes}) => ({name, about: code, uses: classes}));
  const found = new Set(matching(all, typed).map(({name}) => name));
  $("#grid-filter").val(typed);
  $("#no-match").text(found.size ? "" : "No measured benchmark matches.");
  $(".benchmark-container").each((_, link) => { $(link).toggle(found.has(link.getAttribute("href").slice(1))); });
  $(".benchmark-group").each((_, group) => { $(group).toggle([...$(group).find(".benchmark-container")].some((link) => link.style.display !== "none")); });
  // asv draws a graph when a scroll brings it into view.
  $(window).trigger("scroll");
}

{
  const nameOf = (button) => `${$(button).closest(".panel").find(".panel-heading").text()} ${button.textContent}`;
  const buttons = () => [...document.querySelectorAll("#graphdisplay-navigation button")];
  let chosen = null;

  function onNavigation() {
    $("#error-message").empty();
    // asv makes its buttons anew after each choice, which drops the focus.
    setTimeout(() => {
      (buttons().find((button) => nameOf(button) === chosen) ?? $("#title")[0]).focus({preventScroll: true});
      chosen = null;
    });
  }
  addEventListener("input", ({target}) => {
    if (target.id !== "grid-filter") return;
    history.replaceState(null, "", `#/${target.value && `?${new URLSearchParams({q: target.value})}`}`);
    filterGrid(target.value);
  });
  addEventListener("hashchange", onNavigation);
  addEventListener("click", ({target}) => { chosen = target.matches("button") ? nameOf(target) : null; }, true);
  new MutationObserver(() => buttons().forEach((button) => { button.ariaPressed = button.classList.contains("active"); }))
    .observe(document.documentElement, {childList: true, subtree: true, attributeFilter: ["class"]});
}
