// The published data, with its indices resolved. Python found the steps: see site/overview.py.

const data = JSON.parse(document.getElementById("data").textContent);
const isNumber = (value) => typeof value === "number";

data.commits.forEach((commit, place) => { commit.place = place; });
data.cases.forEach((one, id) => {
  const call = one.params.length ? `(${one.params.join(", ")})` : "";
  one.id = id;
  one.name = one.benchmark + call;
  one.workload = one.benchmark.replace(/[^.]*$/, "") + call;
  one.headlined = one.judged && !data.benchmarks[one.benchmark].outdated;
  const about = data.benchmarks[one.benchmark];
  one.about = [about.topic, about.workload, about.figure, ...data.classSets[one.classes]].join(" ");
  one.measure = one.judged ? {seconds: "time", bytes: "memory", syncs: "stalls"}[one.unit] ?? "other" : "count";
});
const countsByWorkload = groupBy(data.cases.filter((one) => !one.judged), (one) => one.workload);

for (const series of data.series) {
  const {machine, figures, ...labels} = series.labels;
  const siblings = data.series.filter((other) => other.labels.machine === machine && other.paired === series.paired);
  const differing = Object.entries(labels).filter(([key, value]) => siblings.some((other) => other.labels[key] !== value));
  series.name = [machine, ...differing.map((pair) => pair.join(" ")), ...(series.paired ? [] : ["raw"])].join(", ");
  series.places = new Map(series.commits.map((commit, place) => [data.commits[commit], place]));
  series.line = series.line.map((commit) => data.commits[commit]);
  for (const step of [...series.steps, ...series.failures]) {
    for (const key of ["from", "to", "stateAt"]) step[key] = data.commits[step[key]];
    Object.assign(step, {series, case: data.cases[step.case]});
  }
  series.stepsByCase = groupBy(series.steps, (step) => step.case);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

const having = (chosen, one) => chosen.filter((series) => series.figures[one.id]);
// A number, "failed", or undefined.
const valueAt = (series, one, commit) => series.figures[one.id]?.values[series.places.get(commit)] ?? undefined;
// Half the width of the figure's 99% interval, on a log scale.
const marginAt = (series, one, commit) => series.figures[one.id].margins[series.places.get(commit)] ?? 0;
const factorOf = (series, one) => series.figures[one.id].factor;
const failureOf = (series, one) => series.failures.find((failure) => failure.case === one);
const isCarried = (series, one, commit) => series.figures[one.id].carried[series.places.get(commit)] === "c";
const newestOf = (series, one) =>
  [series.line, [...series.places.keys()]]
    .reduce((found, commits) => found ?? commits.findLast((commit) => valueAt(series, one, commit) !== undefined), undefined);
const linesOf = (chosen) => [...new Set(chosen.flatMap((series) => series.line))].sort((a, b) => a.place - b.place);
const newestCommit = linesOf(data.series.filter((series) => series.shown)).at(-1);

// Any two commits differ if they are beyond both the factor and the interval.
function change(series, one, from, to) {
  const values = [from, to].map((commit) => valueAt(series, one, commit)), found = {series, case: one, from, to};
  if (values[1] === "failed") return {...found, kind: "failed"};
  if (!values.every(isNumber)) return {...found, kind: "unmeasured"};
  const [old, now] = values.map((value) => one.floor ? Math.max(value, one.floor) : value);
  const ratio = old === now ? 1 : old * now <= 0 ? (now > old ? Infinity : 0) : old > 0 ? now / old : old / now;
  const margin = Math.hypot(marginAt(series, one, from), marginAt(series, one, to));
  const size = Math.abs(Math.log(ratio)), threshold = Math.log(factorOf(series, one));
  let kind = size > threshold || margin > 2 * threshold ? "undecided" : "same";
  if (size > Math.max(threshold, margin)) kind = ratio > 1 ? "slower" : "faster";
  return {...found, kind, ratio: [ratio, ratio / Math.exp(margin), ratio * Math.exp(margin)]};
}

// The libraries whose version differs between a change's commits.
function otherChanges({series, from, to}) {
  const [before, after] = [from, to].map((commit) => series.versions[series.places.get(commit)] ?? {});
  return Object.keys(after)
    .filter((name) => name !== "torchrl" && before[name] && before[name] !== after[name])
    .map((name) => `${name} ${before[name]} → ${after[name]}`);
}
