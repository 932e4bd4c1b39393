// The elements that several views use. Text goes in as nodes, never as markup.

const PAGE_SIZE = 100;

function make(tag, attributes, ...children) {
  const element = tag.startsWith("svg:") ?
    document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4)) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// The address of a view, with the reader's filters.
function address(view, changes = {}) {
  const {q, uses, series} = currentAddress().params;
  const query = new URLSearchParams(Object.entries({q, uses, series, ...changes}).filter(([, value]) => value));
  return `#/${view}${String(query) && "?"}${query}`;
}

function currentAddress() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return {view, params: Object.fromEntries(new URLSearchParams(query))};
}

// A long name may break after its dots and before its parameters.
const breakable = (name) => name.split(/(?<=\.)|(?=\()/).flatMap((part) => [part, make("wbr", {})]);
// The two versions of a comparison go along, for the case's curves.
function caseAddress({name}) {
  const {from, to} = currentAddress().params;
  return address("case", {name, from, to});
}
const caseLink = (one) => make("a", {class: "name", href: caseAddress(one)}, breakable(one.name));
const commitLink = (commit) => make(commit.link ? "a" : "span", {title: commit.subject, ...(commit.link && {href: commit.link})}, commit.label);
// A docstring, with its `code` set as such.
const prose = (text) => text.split(/`([^`]+)`/).map((part, place) => place % 2 ? make("code", {}, part) : part);
const dotted = (...parts) => parts.flat().filter(Boolean).join(" · ");
// Focusable, so that the keyboard can scroll it.
const scrolling = (label, content) => make("div", {class: "scroll", tabindex: 0, role: "group", "aria-label": label}, content);
const headings = (...names) => make("thead", {}, make("tr", {}, names.map((name) => make("th", {scope: "col"}, name))));

// Draws `items` into `container`, a page at a time. Returns the button for the next page.
function paged(container, items, draw, size = PAGE_SIZE) {
  const button = make("button", {type: "button", class: "more"});
  let drawn = 0;
  function drawMore(count) {
    const added = items.slice(drawn, drawn + count).map((item, place) => draw(item, items[drawn + place - 1]));
    container.append(...added);
    drawn += added.length;
    button.textContent = `Show more (${(items.length - drawn).toLocaleString("en")} left)`;
    button.hidden = drawn === items.length;
    return added;
  }
  button.clicks = 0;
  button.onclick = () => {
    button.clicks++;
    drawMore(5 * PAGE_SIZE)[0].querySelector("summary, a")?.focus();
  };
  drawMore(size);
  return button;
}

function rowList(items, draw, size) {
  const container = make("div", {class: "rows"});
  return make("div", {}, container, paged(container, items, draw, size));
}

// One case's change. `others` are the same change on other machines.
function changeRow([found, ...others], ...details) {
  const elsewhere = others.filter(verdict).map((other) => `${verdict(other)} on ${other.series.name}`);
  const first = [found, ...others].find((one) => one.cause)?.cause;
  const changed = found.kind === "slower" || found.kind === "faster";
  // A function that was only edited is a suspect, of which nothing was measured.
  const told = (cause) => growth(cause) === "edited" ? `Edited: ${cause.name}` :
    `${found.kind === "slower" ? "Grew" : "Shrank"}: ${cause.name} (${growth(cause)})`;
  const why = first ? told(first) : changed && movedCounts(found).join(", ");
  return make("div", {class: `change ${found.kind}`},
    make("b", {class: "verdict"}, verdict(found)),
    make("div", {}, caseLink(found.case),
      make("p", {}, dotted(`${bothFigures(found)} on ${found.series.name}`, details, elsewhere)),
      why && make("p", {class: "why"}, why),
      found.whose && otherChanges(found).length > 0 && make("p", {class: "whose"}, `Whose change it is: ${found.whose}`),
      found.accepted && make("p", {class: "accepted"}, `Accepted: ${found.accepted}`)));
}

const versionOptions = () => data.commits.toReversed().map((commit) =>
  new Option(commit.tagged ? commit.label : `${commit.label} ${commit.subject.slice(0, 50)}`, commit.label));
const sizeOf = (found) => found.ratio ? Math.min(Math.abs(Math.log(found.ratio[0])), INFINITE) : 0;
