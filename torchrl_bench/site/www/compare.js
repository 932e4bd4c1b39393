// Any two versions, for deciding on an upgrade.

const KINDS = ["failed", "slower", "faster", "same", "undecided", "unmeasured"];

// For each case, its change on each machine that has it, the worst first.
function comparisons(series, cases, from, to) {
  const rank = (found) => KINDS.indexOf(found.kind);
  return cases.map((one) => having(series, one).map((measured) => change(measured, one, from, to)).sort((a, b) => rank(a) - rank(b)));
}

function comparisonRow(group) {
  const [found] = group, steps = stepsWithin(found);
  const whole = steps.find((step) => step.from === found.from && step.to === found.to);
  const interval = found.kind === "undecided" && `between ×${times(found.ratio[1])} and ×${times(found.ratio[2])}`;
  const when = !whole && steps.length > 0 && `changed in ${steps.slice(-3).map((step) => step.to.label).join(", ")}`;
  const failure = found.kind === "failed" && failureOf(found.series, found.case);
  return changeRow([whole ?? found, ...group.slice(1)], interval, when, failure && failure.to.place <= found.to.place && failingSince(failure));
}

function measureSection(measure, groups, areFew) {
  const {title} = WORDS[measure];
  const byKind = groupBy(groups.sort(([a], [b]) => sizeOf(b) - sizeOf(a)), ([found]) => found.kind);
  const kinds = KINDS.filter((kind) => byKind.has(kind));
  const count = (kind) => tally(byKind.get(kind).length, measure, kind);
  const parts = kinds.map((kind) => {
    const isChange = KINDS.indexOf(kind) < KINDS.indexOf("same");
    const details = make("details", {}, make("summary", {}, count(kind)),
      rowList(byKind.get(kind), comparisonRow, isChange && kind !== "faster" ? PAGE_SIZE : 15));
    details.open = isChange || areFew;
    return details;
  });
  return {
    summary: `${title}: ${kinds.map(count).join(", ")}.`,
    content: make("section", {id: measure}, make("h2", {}, title), parts),
  };
}

function compare({series, cases, from, to}) {
  if (from === to) return {title: "Compare", summary: "Choose two different versions.", content: []};
  const groups = comparisons(series, cases.filter((one) => one.headlined), from, to);
  const byMeasure = groupBy(groups, ([found]) => found.case.measure);
  const sections = Object.keys(WORDS).filter((measure) => byMeasure.has(measure))
    .map((measure) => measureSection(measure, byMeasure.get(measure), groups.length <= 15));
  const others = dependenciesBetween(series, from, to);
  return {
    title: `Compare ${from.label} with ${to.label}`,
    summary: sections.map((section) => section.summary).join(" "),
    content: [
      others.length > 0 && make("p", {id: "dependencies", class: "notice"}, "The dependencies differ too: ", make("b", {}, others.join(", ")),
        ". A change here may be theirs and not TorchRL's, unless its row says whose it is."),
      make("div", {class: "columns"}, sections.map((section) => section.content)),
    ],
  };
}
