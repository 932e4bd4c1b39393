// Each family's change in time, by version.

const MOST_COLUMNS = 12;
// The log ratio at which a cell has its full colour.
const FULL_COLOUR = 0.25;

// A long history's tags, or evenly spaced commits, with both ends.
function landmarks(line) {
  const tagged = line.filter((commit, place) => commit.tagged || place === 0 || place === line.length - 1);
  if (line.length > MOST_COLUMNS && tagged.length > MOST_COLUMNS / 3) line = tagged;
  if (line.length <= MOST_COLUMNS) return line;
  return Array.from({length: MOST_COLUMNS}, (_, n) => line[Math.round(n * (line.length - 1) / (MOST_COLUMNS - 1))]);
}

function heatCell(series, family, cases, from, to) {
  const changes = comparisons(series, cases, from, to).map(([found]) => found).filter((found) => found.ratio);
  if (!changes.length) return make("td", {}, "–");
  const logs = changes.map((found) => Math.log(found.ratio[0])).sort((a, b) => a - b);
  const median = (logs[(logs.length - 1) >> 1] + logs[logs.length >> 1]) / 2;
  const percent = Math.round(100 * Math.expm1(median));
  const signs = Object.entries({slower: "▲", faster: "▼"}).map(([kind, sign]) =>
    [sign, changes.filter((found) => found.kind === kind).length]).filter(([, count]) => count);
  const link = make("a", {href: address("compare", {from: from.label, to: to.label, family}), title: `${family}, ${span({from, to})}`},
    `${percent > 0 ? "+" : percent < 0 ? "−" : ""}${Math.abs(percent)}%`,
    make("small", {}, signs.map((pair) => pair.join("")).join(" ")));
  const strength = signs.length ? 0.45 * Math.min(1, Math.abs(median) / FULL_COLOUR) : 0;
  link.style.background = `rgb(var(--${median > 0 ? "slower" : "faster"}) / ${strength})`;
  return make("td", {}, link);
}

function heatMap({series, cases}) {
  const families = groupBy(cases.filter((one) => one.headlined && one.measure === "time"), (one) => one.family);
  if (!families.size) return null;
  const shown = landmarks(linesOf(series));
  // Newest first, so that a narrow screen starts with what matters most.
  const spans = shown.slice(1).map((to, place) => [shown[place], to]).reverse();
  const table = make("table", {id: "heat"},
    headings("Family", "Overall", ...spans.map(([, to]) => [to.label.replace(/^v(?=\d)/, ""), !to.tagged && make("small", {}, day(to))])),
    make("tbody", {}, [...families].map(([family, members]) => make("tr", {}, make("th", {scope: "row"}, family),
      [[shown[0], shown.at(-1)], ...spans].map((ends) => heatCell(series, family, members, ...ends))))));
  return make("section", {id: "families"}, make("h2", {}, "Change in time, by family and version"), scrolling("Change by family", table),
    make("p", {class: "note"}, "The median of a family's timings, against the next older column: + is slower. " +
      "▲ and ▼ count those that got slower and faster. A cell leads to its cases."));
}
