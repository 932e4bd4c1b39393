// The front page and the Regressions page.

const NOUNS = {time: "timing", memory: "memory figure", stalls: "stall count", other: "other figure"};

// Newest first. A step that several machines saw is one group.
function stepGroups({series, cases}, test, kind = "steps") {
  const wanted = new Set(cases.filter((one) => one.headlined)), measures = Object.keys(WORDS);
  const found = series.flatMap((one) => one[kind]).filter((step) => wanted.has(step.case) && test(step));
  return [...groupBy(found, (step) => `${step.case.id} ${step.from.place} ${step.to.place}`).values()]
    .sort(([a], [b]) => b.to.place - a.to.place ||
      measures.indexOf(a.case.measure) - measures.indexOf(b.case.measure) || sizeOf(b) - sizeOf(a));
}

function stepList(groups, level, size, newestFirst) {
  if (!newestFirst) return rowList(groups.toSorted(([a], [b]) => b.harm - a.harm), (group) => stepRow(group, true), size);
  return rowList(groups, (group, previous) => {
    const [{to}] = group;
    const title = previous?.[0].to !== to && make(level, {class: "commit"}, commitLink(to), " ",
      make("small", {}, dotted(day(to), !to.tagged && to.subject)));
    return make("div", {}, title, stepRow(group));
  }, size);
}

// Steps or failures by the finding that Python put them in, the largest harm first.
function findingList(groups, line, newestFirst) {
  const harm = ([step]) => step.harm ?? 0, recent = line.at(-Math.ceil(line.length / 10)).place;
  const findings = [...groupBy(groups.toSorted((a, b) => harm(b) - harm(a)), ([step]) => step.finding.id).values()];
  if (newestFirst) findings.sort(([[a]], [[b]]) => b.to.place - a.to.place);
  return rowList(findings, (members) => {
    const [[worst]] = members, {to} = worst, several = members.length > 1, failed = worst.kind === "failed";
    const finding = data.findings[worst.finding.id], {cause} = finding;
    // The filters may have left only some of its cases.
    const {subject, also} = members.length === finding.cases ? finding : {subject: worst.case.name, also: []};
    // The worst case has the largest ratio, but not always the largest difference.
    const varies = !failed && worst.finding.size.includes("times as") && members.some(([step]) => step.case.unit === worst.case.unit && step.finding.size !== worst.finding.size);
    const since = failed ? failingSince(worst) : `${worst.gradual ? "gradually, by" : "since"} ${to.label}`;
    const hasMoved = !failed && Math.abs(Math.log(worst.since / worst.ratio[0])) > Math.log(factorOf(worst.series, worst.case));
    return make("details", {class: `finding ${worst.kind}`},
      make("summary", {}, make("b", {class: "verdict"}, failed ? "fails" : `${varies ? "up to " : ""}${worst.finding.size}`), " ",
        to.place >= recent && make("mark", {}, "new"), make("code", {}, breakable(subject)),
        make("small", {}, dotted(since, several && plural(members.length, "case"), ...also.map((size) => `also ${size}`), hasMoved && outcome(worst), !to.tagged && to.subject)),
        cause && make("small", {}, make("code", {}, breakable(cause.name)), cause.file && ` at ${placeOf(cause)}`)),
      make("p", {class: "commit"}, commitLink(to), " ", make("small", {}, day(to))),
      members.map((group) => failed ? changeRow(group) : stepRow(group)));
  }, 20);
}

function stepRow(group, namesBoth) {
  const [step] = group, start = `${step.gradual ? "gradually since" : "against"} ${step.from.label}`;
  return changeRow(group, namesBoth ? `${step.gradual ? "by" : "in"} ${step.to.label}, ${start}` : start, outcome(step));
}

// What the newest version changes for those on the release before it.
function upgrade({series, cases}, line) {
  const from = line.slice(0, -1).findLast((commit) => commit.tagged) ?? line[0], to = line.at(-1);
  const groups = comparisons(series, cases.filter((one) => one.headlined), from, to), found = groups.map(([worst]) => worst);
  const counts = Object.keys(WORDS).flatMap((measure) => ["slower", "faster"].flatMap((kind) => {
    const count = found.filter((one) => one.case.measure === measure && one.kind === kind).length;
    return !count ? [] : measure === "other" ? `${plural(count, "other figure")} ${WORDS.other[kind]}` : tally(count, measure, kind);
  }));
  const broken = found.filter((one) => one.kind === "failed" && isNumber(sides(one)[0])).length;
  if (broken) counts.unshift(`${broken} newly failing`);
  const otherwise = found.some((one) => one.ratio) ? "no change found" : "no case is measured in both";
  const others = dependenciesBetween(series, from, to);
  const unlisted = groups.filter((group) => group[0].kind === "slower" &&
    !group.some((one) => one.series.stepsByCase.get(one.case)?.some((step) => step.open))).length;
  return make("p", {id: "upgrade"}, make("a", {href: address("compare", {from: from.label, to: to.label})}, `Upgrading from ${from.label}`),
    others.length > 0 && ` (with ${others.join(", ")})`, `: ${counts.join(", ") || otherwise}.`,
    unlisted > 0 && ` The list below leaves out ${unlisted}, as accepted or without a clear step.`);
}

function slowerNow(selection, {by}) {
  const open = stepGroups(selection, (step) => step.open), line = linesOf(selection.series);
  const failing = stepGroups(selection, Boolean, "failures"), accepted = stepGroups(selection, (step) => step.accepted);
  const affected = groupBy(new Set(open.map(([step]) => step.case)), (one) => one.measure);
  const counts = Object.entries(NOUNS).filter(([measure]) => affected.has(measure)).map(([measure, noun]) => plural(affected.get(measure).length, noun));
  const found = counts.length ? `still has ${plural(open.length, "regression")}, in ${new Intl.ListFormat("en").format(counts)}` : "has no open regression";
  const summary = line.length < 2 ? "Only one version is measured so far." :
    `${line.at(-1).label} ${found}.${failing.length ? ` ${plural(failing.length, "case")} ${failing.length === 1 ? "fails" : "fail"}.` : ""}`;
  return {
    title: "Slower now",
    summary,
    content: make("div", {class: "front"},
      make("section", {id: "open"},
        line.length > 1 && upgrade(selection, line),
        failing.length > 0 && findingList(failing, line, true),
        open.length > 0 && findingList(open, line, by === "newest"),
        make("p", {}, make("a", {href: address("regressions")}, "All steps"),
          `: also those that were undone${accepted.length ? `, ${accepted.length} accepted,` : ""} and the improvements.`)),
      line.length > 1 && heatMap(selection)),
  };
}

function allSteps(selection, {by}) {
  const worse = (step) => step.kind === "slower";
  const parts = [
    ["open", "Still there", (step) => step.open],
    ["accepted", "Accepted", (step) => worse(step) && step.accepted],
    ["undone", "Undone, or unclear since", (step) => worse(step) && !step.open && !step.accepted],
    ["improvements", "Improvements", (step) => !worse(step)],
  ].map(([id, title, test]) => ({id, title, groups: stepGroups(selection, test)}));
  const [open, accepted, undone, better] = parts.map((part) => part.groups.length);
  return {
    title: "Regressions",
    summary: `${plural(open + accepted + undone, "regression")}: ${open} still there, ${accepted} accepted, ` +
      `${undone} undone or unclear. ${plural(better, "improvement")}.`,
    content: [
      make("p", {}, "The ", make("a", {href: "regressions.xml"}, "Atom feed"), " has those that are still there."),
      ...parts.filter((part) => part.groups.length).map(({id, title, groups}) => make("section", {id},
        make("h2", {class: "part"}, `${title} (${groups.length})`), stepList(groups, "h3", id === "open" ? PAGE_SIZE : 10, by === "newest"))),
    ],
  };
}
