// Every measured case, with its newest figure and its last step.

const ORDERS = {
  newest: (row) => row.step?.to.place ?? -1,
  largest: (row) => row.step ? sizeOf(row.step) : 0,
  figure: (row) => isNumber(row.value) ? row.value : 0,
};

function listRow({one, series, commit, value, step}) {
  return make("tr", {class: step?.state === "holds" ? step.kind : ""},
    make("th", {scope: "row"}, caseLink(one)),
    make("td", {class: "figure"}, figure(one, value)),
    make("td", {class: "note"}, dotted(throughput(one, value), `${commit.label} on ${series.name}`, isCarried(series, one, commit) && "carried over")),
    make("td", {}, step && [make("b", {class: "verdict"}, verdict(step)), " in ", commitLink(step.to), step.accepted && ", accepted", step.state !== "holds" && `, ${outcome(step)}`]));
}

function list({series, cases}, {measure, order}) {
  const rows = cases.filter((one) => measure ? [one.measure, "all"].includes(measure) : one.judged).map((one) => {
    const [first] = having(series, one).sort((a, b) => newestOf(b, one).place - newestOf(a, one).place);
    const commit = newestOf(first, one);
    return {one, series: first, commit, value: valueAt(first, one, commit), step: first.stepsByCase.get(one)?.at(-1)};
  });
  if (Object.hasOwn(ORDERS, order)) rows.sort((a, b) => ORDERS[order](b) - ORDERS[order](a));
  const body = make("tbody", {});
  return {
    title: "Benchmark list",
    summary: `${plural(rows.length, "case")}.`,
    content: [make("table", {id: "list"}, headings("Case", "Newest figure", "Measured at", "Last step"), body), paged(body, rows, listRow)],
  };
}
