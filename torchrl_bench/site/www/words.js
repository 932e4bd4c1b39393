// Figures and changes as text. Time is slower or faster, and memory more or less.

const SCALES = {seconds: {s: 1, ms: 1e-3, µs: 1e-6, ns: 1e-9}, bytes: {GB: 1e9, MB: 1e6, kB: 1e3, B: 1}};
const WORDS = {
  time: {title: "Time", slower: "slower", faster: "faster"},
  memory: {title: "Memory", slower: "more memory", faster: "less memory"},
  stalls: {title: "GPU stalls", slower: "more stalls", faster: "fewer stalls"},
  other: {title: "Other figures", slower: "higher", faster: "lower"},
  count: {title: "Counts of work", slower: "more", faster: "fewer"},
};
const INFINITE = 1e90;

const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const day = (commit) => new Date(1000 * commit.date).toISOString().slice(0, 10);
const span = ({from, to}) => `${from.label} → ${to.label}`;
const times = (ratio) => ratio > INFINITE ? "∞" : ratio < 0.005 ? String(Number(ratio.toPrecision(1))) : ratio.toFixed(2);
const placeOf = ({file, line}) => file && `${file}:${line}`;
const methodName = (one) => one.benchmark.split(".").at(-1).replace(/^track_/, "").replaceAll("_", " ");

function amount(value, unit) {
  const rounded = Number(value.toPrecision(3));
  if (!Object.hasOwn(SCALES, unit)) {
    if (unit === "syncs") return plural(value, "stall");
    return `${Number.isInteger(value) ? value.toLocaleString("en") : rounded} ${unit === "unit" ? "" : unit}`.trim();
  }
  const scales = Object.entries(SCALES[unit]);
  const [name, scale] = scales.find(([, size]) => Math.abs(rounded) >= size) ?? scales.at(-1);
  return `${Number((rounded / scale).toPrecision(3))}\u00a0${name}`;
}

function figure(one, value) {
  if (!isNumber(value)) return value ?? "not measured";
  if (one.rate) return amount(Number((1 / value).toPrecision(3)), one.rate);
  if (!one.floor || value >= one.floor) return amount(value, one.unit);
  return /growth|leak/.test(methodName(one)) ? "no leak" : `under ${amount(one.floor, one.unit)}`;
}

// With the measured amount where that is under the floor, such as "9 B, no leak".
const exactFigure = (one, value) => one.floor && value < one.floor ? `${amount(value, one.unit)}, ${figure(one, value)}` : figure(one, value);

// Such as "25,000 frames/s".
function throughput(one, seconds) {
  return one.throughput && isNumber(seconds) && amount(Number((one.throughput[0] / seconds).toPrecision(3)), `${one.throughput[1]}/s`);
}

const sides = (found) => [found.from, found.to].map((commit) => comparedValue(found.series, found.case, commit));
const bothFigures = (found) => [...new Set(sides(found).map((value) => figure(found.case, value)))].join(" → ");

// Such as "3 slower" or "3 with more memory", of a number of cases.
function tally(count, measure, kind) {
  const words = {failed: "failing", same: "about the same", undecided: "too noisy to tell", unmeasured: "not measured in both"};
  const needsWith = ["memory", "stalls"].includes(measure);
  return `${count} ${words[kind] ?? `${needsWith ? "with " : ""}${WORDS[measure][kind]}`}`;
}

// Such as "slower ×1.56". A ratio to the floor would be only a bound, so the figures speak instead.
function verdict(found) {
  if (!found.ratio) return found.kind === "failed" ? "fails" : "";
  const [ratio] = found.ratio, word = WORDS[found.case.measure][found.kind] ?? "";
  const [before, after] = sides(found), stalls = Math.abs(after - before);
  if (found.case.measure === "stalls" && word) return `${stalls} ${stalls === 1 ? word.slice(0, -1) : word}`;
  const underFloor = sides(found).filter((value) => found.case.floor && value < found.case.floor).length;
  if (ratio > INFINITE || ratio === 0 || underFloor) return word;
  return `${word} ×${times(ratio)}`.trim();
}

function outcome(step) {
  const where = step.stateAt.label;
  if (step.state !== "holds") return `${step.state} in ${where}`;
  if (step.stateAt === step.to) return step.to.place < newestCommit.place ? "not measured since" : "";
  if (step.case.measure === "stalls") return `${figure(step.case, valueAt(step.series, step.case, step.stateAt))} in ${where}`;
  const hasRatio = step.since < INFINITE && step.since > 0 && !(step.case.floor && sides({...step, to: step.stateAt}).some((value) => value < step.case.floor));
  return !hasRatio ? `still so in ${where}` : `still ×${times(step.since)} in ${where}`;
}

const failingSince = ({from, to}) => from === to ? "in every measured version" : `since ${to.label}`;

function growth(cause) {
  const signed = (value, unit) => value && `${value > 0 ? "+" : "−"}${amount(Math.abs(value), unit)}`;
  const calls = [cause.base_calls, cause.head_calls].map((count) => Number(count.toFixed(1)));
  return [signed(cause.seconds, "seconds"), signed(cause.bytes, "bytes"), calls[0] !== calls[1] && `calls ${calls.join(" → ")}`]
    .filter(Boolean).join(", ") || "edited";
}

// The workload's counts that moved with a change, such as "python calls 812 → 1,020".
function movedCounts(found) {
  return (countsByWorkload.get(found.case.workload) ?? [])
    .map((count) => ({...found, case: count}))
    .filter((moved) => stepsWithin(moved).length && sides(moved).every(isNumber) && new Set(sides(moved)).size > 1)
    .map((moved) => `${methodName(moved.case)} ${bothFigures(moved).replaceAll(" calls", "")}`);
}
