// Draws the page. Text goes in as nodes, never as markup.

const byId = (id) => document.getElementById(id);
const SIGNS = {slower: "▲", faster: "▼", failed: "✕"};
const SHOWN = 8, FOLDED = 300;
let series;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null && child !== false && child !== ""));
  return element;
}

const label = (index) => series.commits[index].tag ?? series.commits[index].hash.slice(0, 8);
const times = (log) => toRatio(log).toFixed(2);
const count = (changes, kind) => changes.filter((found) => found.kind === kind).length;
const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function percent(log) {
  const value = Math.round(100 * (toRatio(log) - 1));
  return `${value > 0 ? "+" : value < 0 ? "−" : ""}${Math.abs(value)}%`;
}

function amount(log, unit) {
  const scales = {seconds: {s: 1, ms: 1e-3, µs: 1e-6, ns: 1e-9}, bytes: {GB: 1e9, MB: 1e6, kB: 1e3, B: 1}};
  const value = Number(toRatio(log).toPrecision(3));
  const [name, scale] = Object.entries(scales[unit] ?? {}).find(([, s]) => value >= s) ?? ["", 1];
  return `${Number((value / scale).toPrecision(3))} ${name}`.trim();
}

function commitLink(index) {
  const commit = series.commits[index], title = commit.subject;
  if (!data.commitUrl) return make("b", {title}, label(index));
  return make("a", {href: data.commitUrl + commit.hash, title}, label(index));
}

function row(found, ...details) {
  const measured = found.size !== undefined;
  return make("div", {className: `change ${found.kind}`},
    make("span", {className: "ratio"}, `${SIGNS[found.kind] ?? ""} ${measured ? `×${times(found.size)}` : ""}`),
    make("a", {className: "name", href: found.benchmark.graph}, found.benchmark.name),
    make("small", {}, measured && `${times(found.size - found.margin)} to ${times(found.size + found.margin)}`),
    make("small", {}, ...details));
}

function currentState({kind, size, now, gradual}) {
  if (gradual) return "gradually";
  if (now.size === undefined) return "workload changed since";
  if (now.kind === kind) {
    const partly = Math.abs(now.size) < Math.abs(size) - Math.max(threshold, now.margin);
    return `still ${kind}${partly ? ", by less" : ""}: ×${times(now.size)} in ${label(now.to)}`;
  }
  const stepRuledOut = Math.sign(size) * now.size + now.margin < Math.abs(size);
  if (!stepRuledOut || Math.sign(size) * now.size > threshold) return `unclear in ${label(now.to)}`;
  return `${kind === "slower" ? "recovered" : "lost"} by ${label(now.to)}`;
}

function stepRow(step) {
  const others = otherChanges(series, step.from, step.to);
  return row(step, `${label(step.from)} → `, commitLink(step.to), " · ", make("b", {}, currentState(step)),
    others.length > 0 && ` · † ${others.join(", ")}`);
}

function list(changes, draw, shown, rest = "more") {
  const hidden = changes.slice(shown, shown + FOLDED), left = changes.length - shown - FOLDED;
  const folded = hidden.length > 0 && make("details", {},
    make("summary", {}, `${changes.length - shown} ${rest}`), ...hidden.map(draw),
    left > 0 && make("p", {}, `And ${left} smaller ones.`));
  return make("div", {}, ...changes.slice(0, shown).map(draw), folded);
}

function drawSteps() {
  const all = steps(series), line = mainLine(series);
  for (const kind of ["slower", "faster"]) {
    const chosen = all.filter((step) => step.kind === kind);
    byId(kind).replaceChildren(chosen.length ? list(chosen, stepRow, SHOWN) : "None.");
  }
  const slower = all.filter((step) => step.kind === "slower");
  const cases = (chosen) => new Set(chosen.map((step) => step.benchmark)).size;
  const failing = series.cases.filter((benchmark) => benchmark.figures[line.at(-1)] === "failed");
  byId("headline").textContent = line.length < 2 ? "Only one version is measured so far." :
    `From ${label(line[0])} to ${label(line.at(-1))}, ${cases(slower)} of ` +
    `${plural(series.cases.length, "case")} got slower at some version. Still slower than ` +
    `before that version: ${cases(slower.filter((step) => step.now.kind === "slower"))}.` +
    (failing.length ? ` Failing now: ${failing.length}.` : "");
}

function cell(family, from, to) {
  const changes = series.cases.filter((b) => b.family === family).map((b) => change(b, from, to));
  const sizes = changes.map((found) => found.size).filter((size) => size !== undefined);
  const mean = sizes.reduce((sum, size) => sum + size, 0) / sizes.length;
  const counts = Object.entries(SIGNS).filter(([kind]) => count(changes, kind));
  const button = make("button", {title: `${family}, ${label(from)} to ${label(to)}`},
    sizes.length ? percent(mean) : "–", count(changes, "workload") > 0 && "‡",
    make("small", {}, counts.map(([kind, sign]) => sign + count(changes, kind)).join(" ")));
  button.onclick = () => {
    Object.entries({from, to, family}).forEach(([id, value]) => { byId(id).value = value; });
    drawComparison();
    byId("compare").scrollIntoView();
  };
  const strength = 0.6 * Math.min(1, Math.abs(mean || 0) / (5 * threshold));
  button.style.background = `rgb(var(--${mean > 0 ? "slower" : "faster"}) / ${strength})`;
  return make("td", {}, button);
}

function drawMap() {
  const shown = columns(series), spans = shown.slice(1).map((to, place) => [shown[place], to]);
  const families = [...new Set(series.cases.map((benchmark) => benchmark.family))].sort();
  const heading = ([from, to]) => make("th", {scope: "col", title: series.commits[to].subject},
    label(to).replace(/^v(?=\d)/, ""), otherChanges(series, from, to).length > 0 && "†");
  byId("heat").replaceChildren(
    make("tr", {}, make("td", {}), ...spans.map(heading), make("th", {scope: "col"}, "overall")),
    ...families.map((family) => make("tr", {}, make("th", {scope: "row"}, family),
      ...[...spans, [shown[0], shown.at(-1)]].map((span) => cell(family, ...span)))));
  // On a narrow screen, the newest versions matter most.
  byId("heat").parentElement.scrollLeft = byId("heat").scrollWidth;
  const marks = spans.flatMap(([from, to]) => {
    const others = otherChanges(series, from, to);
    const cut = count(series.cases.map((benchmark) => change(benchmark, from, to)), "workload");
    return [
      others.length > 0 && `† ${label(to)}: ${others.join(", ")}`,
      cut > 0 && `‡ ${label(to)}: the workload of ${plural(cut, "case")} changed, so a new series starts`,
    ];
  });
  byId("marks").replaceChildren(
    ...[newSeriesMark(), ...marks].filter(Boolean).map((text) => make("li", {}, text)));
  byId("family").replaceChildren(new Option("all families", ""), ...families.map((f) => new Option(f)));
}

function newSeriesMark() {
  const last = (one) => one.commits.at(-1).date;
  const earlier = data.series
    .filter((one) => one.machine === series.machine && one.paired === series.paired)
    .filter((one) => one !== series && last(one) <= last(series))
    .sort((a, b) => last(b) - last(a))[0];
  if (!earlier) return null;
  const what = earlier.torch !== series.torch ? `torch ${earlier.torch} → ${series.torch}` :
    earlier.cpu !== series.cpu ? `${earlier.cpu} → ${series.cpu}` : "another environment";
  return `† ${label(0)}: a new series starts (${what}). Nothing is compared across the two.`;
}

function drawComparison() {
  const from = Number(byId("from").value), to = Number(byId("to").value), family = byId("family").value;
  const changes = series.cases.filter((benchmark) => !family || benchmark.family === family)
    .map((benchmark) => change(benchmark, from, to))
    .sort((a, b) => Math.abs(b.size ?? 0) - Math.abs(a.size ?? 0));
  const words = {failed: "failed", slower: "slower", faster: "faster", undecided: "undecided",
    same: `estimated within ${percent(threshold).slice(1)}`, workload: "with another workload",
    unmeasured: "not measured on both"};
  const kinds = Object.keys(words).filter((kind) => count(changes, kind));
  const others = otherChanges(series, from, to);
  byId("verdict").textContent = `${label(to)} against ${label(from)}: ` +
    `${kinds.map((kind) => `${count(changes, kind)} ${words[kind]}`).join(", ")}.` +
    (others.length ? ` † Also changed: ${others.join(", ")}.` : "");
  const figures = ({benchmark}) => [from, to].map((index) => benchmark.figures[index])
    .map((figure) => isMeasured(figure) ? amount(figure[0], benchmark.unit) : figure ?? "none");
  const draw = (found) => row(found, figures(found).join(" → "));
  byId("comparison").replaceChildren(...kinds.map((kind) => list(
    changes.filter((found) => found.kind === kind), draw, kind in SIGNS ? SHOWN / 2 : 0,
    `${kind in SIGNS ? "more " : ""}${words[kind]}`)));
}

function drawSeries() {
  series = data.series[byId("series").value];
  byId("caveat").hidden = series.paired;
  byId("caveat").textContent = "These figures come from plain asv run, and are not paired. On a " +
    "shared machine, a change here may be the machine's own. torchrl-bench run measures real steps.";
  const line = mainLine(series);
  for (const [id, index] of [["from", line.at(-2) ?? line[0]], ["to", line.at(-1)]]) {
    byId(id).replaceChildren(...series.commits.map((commit, place) =>
      new Option(commit.tag ?? `${label(place)} ${commit.subject.slice(0, 50)}`, place)));
    byId(id).value = index;
  }
  drawSteps();
  drawMap();
  drawComparison();
}

const ownRecency = (one) => (one.machine === data.publisher ? one.measuredAt : 0);
data.series = data.series.filter((one) => one.commits.length && one.cases.length)
  .sort((a, b) => b.paired - a.paired || ownRecency(b) - ownRecency(a)
    || b.cases.length - a.cases.length || b.measuredAt - a.measuredAt);
byId("series").replaceChildren(...data.series.map((one, place) => {
  const ambiguous = data.series.some((other) => other !== one && other.name === one.name);
  return new Option(ambiguous ? `${one.name} (${one.environment})` : one.name, place);
}));
byId("series").onchange = drawSeries;
document.querySelector("form").onchange = drawComparison;
if (data.series.length) drawSeries();
else byId("headline").textContent = "No timing is measured so far.";
