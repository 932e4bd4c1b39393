// Finds the changes in a series. A figure is [log, margin, workload version], "failed" or null.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const threshold = Math.log(data.factor) * data.scale;
const isMeasured = Array.isArray;
const toRatio = (log) => Math.exp(log / data.scale);

function change(benchmark, from, to) {
  const before = benchmark.figures[from], after = benchmark.figures[to];
  const found = {benchmark, from, to};
  if (after === "failed") return {...found, kind: "failed"};
  if (!isMeasured(before) || !isMeasured(after)) return {...found, kind: "unmeasured"};
  if (before[2] !== after[2]) return {...found, kind: "workload"};
  // Each figure is a ratio to the same reference, so their errors add in quadrature.
  const size = after[0] - before[0], margin = Math.hypot(before[1], after[1]);
  let kind = Math.abs(size) > threshold || margin > 2 * threshold ? "undecided" : "same";
  if (Math.abs(size) > Math.max(threshold, margin)) kind = size > 0 ? "slower" : "faster";
  return {...found, size, margin, kind};
}

// The indices of the commits to compare in turn: those of the main branch. Releases are tagged
// on other branches, so a history that is mostly releases includes its tags.
function mainLine(series) {
  const where = (test) => series.commits.flatMap((commit, index) => test(commit) ? [index] : []);
  const main = where((commit) => commit.main), tagged = where((commit) => commit.main || commit.tag);
  if (tagged.length < 2) return where(() => true);
  return 2 * main.length > tagged.length ? main : tagged;
}

// The changes between consecutive figures, largest first. `now` compares the newest figure with
// the one before the step.
function steps(series) {
  const line = mainLine(series);
  return series.cases.flatMap((benchmark) => {
    const measured = line.filter((index) => isMeasured(benchmark.figures[index]));
    const isChange = (step) => step.kind === "slower" || step.kind === "faster";
    const found = measured.slice(1).map((to, place) => change(benchmark, measured[place], to)).filter(isChange);
    // A gradual change has no single step, so it is reported over the whole span.
    const whole = change(benchmark, measured[0], measured.at(-1));
    if (isChange(whole) && !found.some((step) => step.kind === whole.kind)) found.push({...whole, gradual: true});
    return found.map((step) => ({...step, now: change(benchmark, step.from, measured.at(-1))}));
  }).sort((a, b) => Math.abs(b.size) - Math.abs(a.size));
}

// The heat map's commits: a long history's tags, or evenly spaced commits, with both ends.
function columns(series, most = 16) {
  let line = mainLine(series);
  const landmarks = line.filter((index, place) =>
    series.commits[index].tag || place === 0 || place === line.length - 1);
  if (line.length > most && landmarks.length > most / 3) line = landmarks;
  if (line.length <= most) return line;
  return Array.from({length: most}, (_, n) => line[Math.round(n * (line.length - 1) / (most - 1))]);
}

// The libraries whose version differs between two commits, and which may have caused a change.
function otherChanges(series, from, to) {
  const before = series.commits[from].versions, after = series.commits[to].versions;
  return Object.keys(after)
    .filter((name) => before[name] && before[name] !== after[name])
    .map((name) => `${name} ${before[name]} → ${after[name]}`);
}
