// The published data, with its indices resolved. Python found every step, ratio and verdict: see site/overview.py.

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
  one.about = [about.topic, about.workload, about.figure].join(" ");
  one.uses = data.classSets[one.classes].join(" ");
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

// The figure that a change compares: a commit's own, or in a long history the mean of its level.
function comparedValue(series, one, commit) {
  const {rows, means} = series.figures[one.id];
  return means?.[rows[series.places.get(commit)]] ?? valueAt(series, one, commit);
}

function change(series, one, from, to) {
  const values = [from, to].map((commit) => valueAt(series, one, commit)), found = {series, case: one, from, to};
  if (values[1] === "failed") return {...found, kind: "failed"};
  const {rows, changes} = series.figures[one.id];
  if (!changes || !values.every(isNumber)) return {...found, kind: "unmeasured"};
  const [kind, ...ratio] = changes[rows[series.places.get(from)]][rows[series.places.get(to)]];
  return {...found, kind, ratio};
}

// The steps between the two versions that make up a change, oldest first.
function stepsWithin({series, case: one, from, to, kind}) {
  // A patch release is tagged on a side branch, and lacks some commits that are older than it.
  const isGained = ({place, onMain, fork}) => place <= to.place && (place > from.place || (onMain && fork > from.fork && fork <= to.fork));
  return (series.stepsByCase.get(one) ?? []).filter((step) => step.kind === kind && isGained(step.to));
}

// The libraries whose version differs between a change's commits.
function otherChanges({series, from, to}) {
  const [before, after] = [from, to].map((commit) => series.versions[series.places.get(commit)] ?? {});
  return Object.keys(after)
    .filter((name) => before[name] && before[name] !== after[name])
    .map((name) => `${name} ${before[name]} → ${after[name]}`);
}

const dependenciesBetween = (chosen, from, to) => [...new Set(chosen.flatMap((series) => otherChanges({series, from, to})))];
