// A case against each of its numeric parameters, for two versions.

const sizeAt = (one, place) => /^-?[\d.]+(e[+-]?\d+)?$/.test(one.params[place]) ? Number(one.params[place]) : NaN;

// For each numeric parameter, the measured cases that differ from this one in that alone, the smallest first.
function sweeps(series, one) {
  return data.benchmarks[one.benchmark].axes.map((axis, place) => ({
    axis, place,
    cases: data.cases.filter((other) => other.benchmark === one.benchmark && series.figures[other.id] && !Number.isNaN(sizeAt(other, place)) &&
      other.params.every((value, n) => n === place || value === one.params[n])).sort((a, b) => sizeAt(a, place) - sizeAt(b, place)),
  })).filter(({cases}) => cases.length > 1 && cases.includes(one));
}

// Logarithmic, so that the slope is the power of the growth, unless a value is not positive.
function scale(values, start, end) {
  const warp = values.every((value) => value > 0) ? Math.log : (value) => value;
  const low = warp(Math.min(...values)), high = warp(Math.max(...values));
  return (value) => start + (end - start) * (high > low ? (warp(value) - low) / (high - low) : 0.5);
}

function curveChart(series, {axis, place, cases}, versions) {
  const [one] = cases, width = Math.min(680, document.querySelector("main").clientWidth), height = 234, left = 72, bottom = height - 42;
  const lines = versions.map((commit) => cases.map((other) => ({size: sizeAt(other, place), value: comparedValue(series, other, commit)}))
    .filter(({value}) => isNumber(value)).map(({size, value}) => ({size, value, level: one.rate ? 1 / value : value})));
  const levels = lines.flat().map(({level}) => level), sizes = cases.map((other) => sizeAt(other, place));
  if (!levels.length) return null;
  // Some room, so that a small difference does not fill the chart.
  const ends = [Math.min(...levels) / 1.5, Math.max(...levels) * 1.5].map((end) => Number(end.toPrecision(2)));
  const x = scale(sizes, left + 8, width - 40), y = scale([...ends, ...levels], bottom, 10);
  const ticks = [...ends, ends[0] > 0 ? Number(Math.sqrt(ends[0] * ends[1]).toPrecision(2)) : (ends[0] + ends[1]) / 2];
  const labelled = sizes.reduce((kept, size) => kept.length && x(size) - x(kept.at(-1)) < 70 ? kept : [...kept, size], []);
  return make("svg:svg", {viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": `The figure against ${axis}. The table below has the same figures.`},
    ticks.flatMap((tick) => [make("svg:path", {class: "grid", d: `M${left} ${y(tick)}H${width}`}),
      make("svg:text", {x: left - 6, y: y(tick) + 4, "text-anchor": "end"}, axisAmount(one, tick))]),
    labelled.map((size) => make("svg:text", {x: x(size), y: bottom + 18, "text-anchor": "middle"}, size.toLocaleString("en"))),
    make("svg:text", {x: (left + width) / 2, y: bottom + 36, "text-anchor": "middle"}, axis),
    lines.map((points, side) => make("svg:g", {class: ["from", "to"][side]},
      make("svg:polyline", {points: points.map(({size, level}) => `${x(size)},${y(level)}`).join(" ")}),
      points.map(({size, value, level}) => make("svg:circle", {cx: x(size), cy: y(level), r: 3.5},
        make("svg:title", {}, `${versions[side].label}, ${axis} = ${size}: ${exactFigure(one, value)}`))))));
}

function curveTable(series, {axis, place, cases}, versions) {
  const keys = versions.map(({label}, side) => make("span", {class: `key ${["from", "to"][side]}`}, label));
  return make("table", {class: "curve"}, headings(axis, ...keys, "Change"), make("tbody", {}, cases.map((other) => {
    const found = change(series, other, ...versions), words = {same: "about the same", undecided: "too noisy to tell"};
    return make("tr", {class: found.kind},
      make("th", {scope: "row"}, make("a", {href: caseAddress(other)}, sizeAt(other, place).toLocaleString("en"))),
      sides(found).map((value) => make("td", {class: "figure"}, exactFigure(other, value))),
      make("td", {class: "verdict"}, words[found.kind] ?? verdict(found)));
  })));
}

function curveSection(chosen, one, {from, to}) {
  const found = chosen.flatMap((series) => sweeps(series, one).map((sweep) => [series, sweep]));
  if (!found.length) return null;
  const selects = ["from", "to"].map((name) => make("select", {name}, versionOptions())), drawn = make("div", {});
  [selects[0].value, selects[1].value] = [from.label, to.label];
  function drawCurves() {
    const versions = selects.map(({value}) => data.commits.find(({label}) => label === value));
    drawn.replaceChildren(...found.map(([series, sweep]) => make("div", {}, make("h3", {}, `Against ${sweep.axis}, on ${series.name}`),
      curveChart(series, sweep, versions), curveTable(series, sweep, versions))));
  }
  const choices = make("div", {class: "choices"}, make("label", {}, "From ", selects[0]), make("label", {}, "To ", selects[1]));
  choices.oninput = () => {
    history.replaceState(history.state, "", address("case", {name: one.name, from: selects[0].value, to: selects[1].value}));
    drawnHash = location.hash;
    drawCurves();
  };
  drawCurves();
  return make("section", {id: "curves"}, make("h2", {}, "By size, in two versions"), choices, drawn);
}
