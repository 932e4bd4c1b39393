// One case: what it measures, its history, and each step's causes.

const axisAmount = (one, value) => value ? amount(value, Object.hasOwn(SCALES, one.rate || one.unit) ? one.unit : "") : "0";

function chart(series, one) {
  const points = series.line.map((commit) => ({commit, value: valueAt(series, one, commit)})).filter(({value}) => value !== undefined);
  if (points.length < 2 || !points.some(({value}) => isNumber(value))) return null;
  const width = Math.min(680, document.querySelector("main").clientWidth), height = 234, left = 72, bottom = height - 42;
  const level = (value) => one.rate ? 1 / value : value;
  const levels = points.map(({value}) => isNumber(value) ? level(value) : 0);
  const low = Math.min(0, ...levels), high = 1.15 * Math.max(one.floor, ...levels) || 1;
  const x = (place) => left + 8 + place * (width - left - 48) / (points.length - 1);
  const y = (value) => bottom - (bottom - 10) * (Math.min(value, high) - low) / (high - low);
  const ends = new Map((series.stepsByCase.get(one) ?? []).map((step) => [step.to, step.kind]));
  const labelEvery = Math.ceil(points.length / ((width - left) / (8 * Math.max(...points.map(({commit}) => commit.tagged ? commit.label.length : 10)) + 16)));
  const marks = points.flatMap(({commit, value}, place) => {
    const spread = Math.exp(Math.min(marginAt(series, one, commit), 10)), carried = isCarried(series, one, commit);
    const kind = isNumber(value) ? ends.get(commit) ?? (carried ? "carried" : "") : "failed";
    const labels = (points.length - 1 - place) % labelEvery ? [] : [commit.label, ...commit.tagged ? [] : [day(commit)]];
    return [
      !carried && !(value < one.floor) && make("svg:path", {class: "interval", d: `M${x(place)} ${y(levels[place] / spread)}V${y(levels[place] * spread)}`}),
      make("svg:circle", {class: kind, cx: x(place), cy: y(levels[place]), r: ends.has(commit) ? 5 : 3},
        make("svg:title", {}, `${commit.label}: ${exactFigure(one, value)}${carried ? ", carried over" : ""}`)),
      ...labels.map((text, row) => make("svg:text", {x: x(place), y: bottom + 20 + 14 * row, "text-anchor": "middle"}, text)),
    ];
  });
  const tick = Number(((high - low) / 3.5).toPrecision(1));
  const grid = [-4, -3, -2, -1, 0, 1, 2, 3, 4].map((n) => n * tick).filter((value) => value >= low && value <= high)
    .flatMap((value) => [make("svg:path", {class: "grid", d: `M${left} ${y(value)}H${width}`}),
      make("svg:text", {x: left - 6, y: y(value) + 4, "text-anchor": "end"}, axisAmount(one, value))]);
  return make("svg:svg", {viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "The figure by version. The table below has the same figures."},
    one.floor && make("svg:rect", {class: "floor", x: left, width: width - left, y: y(one.floor), height: y(low) - y(one.floor)}),
    grid, make("svg:polyline", {points: levels.flatMap((value, place) => isNumber(points[place].value) ? `${x(place)},${y(value)}` : []).join(" ")}), marks);
}

function causeList(title, causes) {
  return causes.length > 0 && [make("h4", {}, title), make("ul", {class: "causes"}, causes.map((cause) => make("li", {},
    make("code", {}, breakable(cause.name)), ` ${growth(cause)} `,
    make("small", {}, dotted(placeOf(cause), cause.touched && "edited between these versions")),
    cause.source && make("small", {}, make("code", {}, cause.source)))))];
}

function stepCard(group) {
  const [step] = group, {causes} = group.find((one) => one.causes) ?? {}, [, low, high] = step.ratio;
  const counts = movedCounts(step), others = otherChanges(step), verb = step.kind === "slower" ? "grew" : "shrank";
  return make("article", {class: `step ${step.kind}`},
    make("h3", {}, make("span", {class: "verdict"}, verdict(step)), step.gradual ? " gradually from " : " from ",
      commitLink(step.from), " to ", commitLink(step.to)),
    !step.to.tagged && make("p", {}, step.to.subject),
    make("p", {}, dotted(`${bothFigures(step)} on ${step.series.name}`, low !== high && `99% interval ×${times(low)} to ×${times(high)}`,
      outcome(step), group.slice(1).map((other) => `${verdict(other)} on ${other.series.name}`))),
    step.accepted && make("p", {class: "accepted"}, `Accepted: ${step.accepted}`),
    counts.length > 0 && make("p", {}, `In one call: ${counts.join(", ")}.`),
    causes && Object.entries({
      compiler: "What torch.compile reports", modules: `Imports that ${verb}`, functions: `Functions that ${verb}, per call`,
      operators: `Operators that ${verb}${causes.functions.length ? ", within those functions" : ""}`, set_up: "Edited functions that ran in the set-up or in a worker",
    }).flatMap(([kind, title]) => causeList(title, causes[kind])),
    causes?.note && make("p", {class: "note"}, causes.note),
    step.commands && [
      make("p", {class: "note"}, causes ? "To reproduce it:" : "No profile was stored. This reproduces the step, and prints its causes:"),
      make("pre", {class: "command"}, step.commands[0]),
      step.commands.length > 1 && make("p", {class: "note"}, "To find the commit:"),
      ...step.commands.slice(1).map((command) => make("pre", {class: "command"}, command)),
    ],
    others.length > 0 && make("p", {class: "note whose"}, `The dependencies differ too: ${others.join(", ")}. `, step.whose && `Whose change it is: ${step.whose}.`));
}

function failureCard([failure, ...others]) {
  const {from, to, commands} = failure, machines = [failure, ...others].map(({series}) => series.name).join("; ");
  return make("article", {class: "step failed"},
    make("h3", {}, make("span", {class: "verdict"}, "fails"), " since ", commitLink(to)),
    !to.tagged && make("p", {}, to.subject),
    make("p", {}, from === to ? "No measured version works" : ["It last worked in ", commitLink(from)], ` on ${machines}.`),
    commands && [make("p", {class: "note"}, "This prints the error:"), make("pre", {class: "command"}, commands[0])]);
}

function meaning(series, one) {
  if (!series.paired) return "Raw figures, which were not measured in pairs and move with the machine's load.";
  if (one.unit !== "seconds") return one.floor ? `Figures under ${amount(one.floor, one.unit)} count as equal: that is the shaded band.` : "";
  const {levelError} = series.figures[one.id];
  return "Each version was timed side by side with one reference version, so the ratios do not depend on the machine's load. " + (levelError ?
    `The absolute times are estimates for a quiet machine, good to a factor of ${times(Math.exp(levelError))}.` :
    "The absolute times rest on one run of the reference, and are only rough.");
}

function graphAddress(series, one) {
  const axes = data.benchmarks[one.benchmark].axes.map((axis, place) => [`p-${axis}`, one.params[place]]);
  const steps = (series.stepsByCase.get(one) ?? []).map(({from, to}) => ["commits", `${from.hash.slice(0, 12)}-${to.hash.slice(0, 12)}`]);
  const {machine, figures} = series.labels;
  return `graphs.html#${encodeURIComponent(one.benchmark)}?${new URLSearchParams([...Object.entries({machine, figures}), ...axes, ...steps])}`;
}

function seriesSection(series, one) {
  const commits = [...series.places.keys()].filter((commit) => valueAt(series, one, commit) !== undefined).reverse();
  const body = make("tbody", {}), versions = series.versions[series.places.get(commits[0])], newest = newestOf(series, one);
  const more = paged(body, commits, (commit) => {
    const value = valueAt(series, one, commit), margin = marginAt(series, one, commit);
    return make("tr", {}, make("th", {scope: "row"}, commitLink(commit)), make("td", {}, day(commit)), make("td", {class: "figure"}, exactFigure(one, value)),
      make("td", {}, margin > 10 ? "unknown" : margin > 0 && `±${(100 * Math.expm1(margin)).toFixed(1)}%`,
        isCarried(series, one, commit) && " carried over"));
  }, 12);
  const software = ["python", "torch", "gpu"].map((name) => [name, versions[name] ?? series.labels[name]]).filter(([, version]) => version);
  return make("section", {class: "history"},
    make("h2", {}, `${figure(one, valueAt(series, one, newest))} in ${newest.label}, on ${series.name}`),
    make("p", {class: "note"}, dotted(throughput(one, valueAt(series, one, newest)), series.cpu, software.map((pair) => pair.join(" ")))),
    chart(series, one),
    make("p", {class: "note"}, meaning(series, one), " ",
      series.figures[one.id].carried && "Hollow points were carried over from another commit: either no trace shows that the change reaches the case, or it was timed and agreed with that figure. ",
      Object.keys(series.figures[one.id].means ?? {}).length > 0 && "Where the figure stays level over many commits, ratios use that level's mean. ",
      series.figures[one.id].values.includes("failed") && "Red points on the axis are failures. ",
      commits.some((commit) => isNumber(valueAt(series, one, commit))) && make("a", {href: graphAddress(series, one)}, "Open in asv's graphs")),
    make("details", {}, make("summary", {}, "Figures by version"), make("table", {}, headings("Version", "Date", "Figure", "99% interval"), body), more));
}

function casePage(selection, {name}) {
  const one = data.cases.find((candidate) => candidate.name === name);
  if (!one) return {title: "No such case", summary: name ? `No case named ${name} has results.` : "The address names no case.",
    content: make("p", {}, make("a", {href: address("summarylist")}, "The benchmark list"), " has every measured case.")};
  const series = [selection.series, data.series.filter((other) => other.shown), data.series]
    .map((chosen) => having(chosen, one)).find((found) => found.length);
  const about = data.benchmarks[one.benchmark], classes = data.classSets[one.classes];
  const steps = series.flatMap((measured) => measured.stepsByCase.get(one) ?? []).sort((a, b) => b.to.place - a.to.place);
  const failures = series.flatMap((measured) => failureOf(measured, one) ?? []);
  const related = data.cases.filter((other) => other.workload === one.workload && other !== one && having(series, other).length);
  const facts = [
    ["Topic", about.topic], ["Workload", about.workload], ["Figure", about.figure],
    ["Parameters", about.axes.map((axis, place) => `${axis} = ${one.params[place]}`).join(", ")],
    ["Sizes", one.sizes.map(([axis, own, real]) => `${axis.replaceAll("_", " ")} ${amount(own, "")} (users reach ${amount(real, "")})`).join(", ")],
    ["Threshold", `A change counts beyond ×${Number(factorOf(series[0], one).toPrecision(5))}.`],
    ["Also measured", related.flatMap((other) => [", ", make("a", {href: caseAddress(other)}, methodName(other))]).slice(1)],
  ].filter(([, text]) => text.length);
  return {
    title: one.name,
    summary: about.outdated ? "The workload has changed since these figures were measured, so no step is reported." : "",
    content: [
      make("dl", {}, facts.flatMap(([term, text]) => [make("dt", {}, term), make("dd", {}, ["Topic", "Workload", "Figure"].includes(term) ? prose(text) : text)])),
      make("div", {class: "columns"},
        make("div", {}, series.map((measured) => seriesSection(measured, one)), curveSection(series, one, selection)),
        make("section", {id: "steps"}, make("h2", {}, steps.length || failures.length ? "Steps, newest first" : "No steps"),
          [...groupBy(failures, span).values()].map(failureCard),
          rowList([...groupBy(steps, span).values()], stepCard))),
      make("h2", {}, "Source"), make("p", {class: "note"}, about.place),
      scrolling("Source", make("pre", {}, data.sources[about.source])),
      classes.length > 0 && make("p", {class: "note"}, `TorchRL classes that it uses: ${classes.join(", ")}.`),
    ],
  };
}
