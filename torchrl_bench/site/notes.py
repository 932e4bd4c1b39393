"""Release notes: what changed between two versions, where, and whose change it is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from ..gate.report.as_markdown import code, tabulate
from ..history import steps, whose
from ..history.changes import Change, Course
from ..history.result_file import ResultFile
from ..history.steps import Policy, Step
from ..history.timeline import Commit, Timeline
from ..history.whose import Splits, Whose
from ..phrases.amounts import figure
from ..phrases.findings import Rise
from ..stats.decision import CHANGED, Verdict
from ..suite.catalog import Case
from .origin import Origin

_MOST_PLACES = 3


@dataclass(frozen=True)
class Entry:
    case: Case
    change: Change
    steps: Sequence[Step]
    """The steps between the two versions that go in the direction of the change."""
    whose: Whose

    @property
    def weight(self) -> float:
        """The key that ranks gains and losses, on the scale of the site's findings."""
        old, new, interval, _ = self.change
        return abs(Rise(self, self.case, self.case.unit, old, new, max(interval.ratio, 1e-6)).harm)


@dataclass(frozen=True)
class Notes:
    before: ResultFile
    after: ResultFile
    entries: Sequence[Entry]
    """The largest first."""
    others: Counter[Verdict]
    """Counts the verdicts of the figures that both versions have and that did not change."""
    broken: Sequence[Case]


def find(
    files: Sequence[ResultFile],
    before: ResultFile,
    after: ResultFile,
    cases: Sequence[Case],
    timeline: Timeline,
    policy: Policy,
    splits: Splits,
) -> Notes:
    line = timeline.main_line(files)
    if not any(file is after for file in line):
        line = timeline.line_to(after, files)
    commits = timeline.commits
    old, new = commits[before.commit], commits[after.commit]
    between = [f for f in line if old.position < commits[f.commit].position <= new.position]
    # A patch release is tagged on a side branch, and lacks some commits that are older than it.
    gained = range(timeline.fork(old) + 1, timeline.fork(new) + 1)
    on_main = (file for file in line if commits[file.commit].on_main)
    ends = {f.commit for f in on_main if commits[f.torchrl].position in gained}
    ends.update(file.commit for file in between)
    entries, others, broken = [], Counter[Verdict](), []
    for case in cases:
        course = Course(case, line, policy.factor(case), beside=[before])
        if not (change := course.change(before.commit, after.commit)):
            broken += [case] * bool(after.point(case) and before.commit in course.standings)
        elif change.verdict in CHANGED:
            found = steps.of(course, policy)
            alike = [s for s in found if s.verdict is change.verdict and s.after in ends]
            owner = whose.find(course, [before, *between], change, splits)
            entries.append(Entry(case, change, alike, owner))
        else:
            others[change.verdict] += 1
    return Notes(before, after, sorted(entries, key=lambda e: -e.weight), others, broken)


def as_markdown(notes: Notes, origin: Origin) -> list[str]:
    old, new = (origin.timeline.commits[file.commit] for file in (notes.before, notes.after))
    params, verdicts = notes.after.params, Counter(e.change.verdict for e in notes.entries)
    moved = whose.differences(notes.before, notes.after)
    told = [
        f"## Performance of {code(new.label)}, against {code(old.label)}",
        "",
        f"Of {verdicts.total() + notes.others.total()} figures, {verdicts[Verdict.FASTER]} are "
        f"better and {verdicts[Verdict.SLOWER]} worse. {notes.others[Verdict.SAME]} are about the "
        f"same, and {notes.others[Verdict.UNDECIDED]} too noisy to tell. They were measured on "
        f"{code(params['machine'])}, and ratios are new over old.",
    ]
    if moved:
        named = ", ".join(map(code, whose.in_words(moved)))
        told += ["", f"The two versions ran with different dependencies: {named}."]
    if notes.entries:
        told += ["", _owners(notes.entries)]
    if any(entry.whose.open_to and not entry.whose.split for entry in notes.entries):
        told += ["", "With `--measure`, this command measures whose change each unknown one is."]
    if notes.broken:
        told += ["", "### Newly failing", "", *(f"- {code(case.name)}" for case in notes.broken)]
    families = defaultdict(list)
    for entry in notes.entries:
        families[entry.case.family].append(entry)
    for family, entries in families.items():
        rows = [
            (code(e.case.name), _size(e), _figures(e), _whose(e.whose), _places(e, origin))
            for e in entries
        ]
        header = "case", "change", "figures", "whose", "where"
        told += ["", f"### {_text(family)}", "", tabulate(header, rows)]
    return told


def _owners(entries: Sequence[Entry]) -> str:
    counts = Counter((entry.whose.words, entry.change.verdict) for entry in entries)
    rows = [
        (_text(words), str(counts[words, Verdict.FASTER]), str(counts[words, Verdict.SLOWER]))
        for words, _ in Counter(entry.whose.words for entry in entries).most_common()
    ]
    return tabulate(("whose change", "better", "worse"), rows)


def _size(entry: Entry) -> str:
    case, (old, new, interval, verdict) = entry.case, entry.change
    is_worse = verdict is Verdict.SLOWER
    if case.unit == "syncs":
        size = f"{abs(new - old):,.0f} {'more' if is_worse else 'fewer'}"
    else:
        words = {"seconds": ("faster", "slower"), "bytes": ("less memory", "more memory")}
        size = words.get(case.unit, ("lower", "higher"))[is_worse]
        # A ratio to the floor is only a bound.
        if min(old, new) > case.floor and interval.ratio >= 0.005:
            size += f" \u00d7{interval.ratio:.2f}"
    return f"**{size}**" if is_worse else size


def _figures(entry: Entry) -> str:
    return _text(" → ".join(figure(value, entry.case) for value in entry.change[:2]))


def _whose(found: Whose) -> str:
    split, words = found.split, _text(found.words)
    if not (split and split.torchrl.ratio and split.dependencies.ratio):
        return words
    return (
        f"{words} (TorchRL alone \u00d7{split.torchrl.ratio:.2f}, "
        f"dependencies alone \u00d7{split.dependencies.ratio:.2f})"
    )


def _places(entry: Entry, origin: Origin) -> str:
    """Names each of the largest steps' commit, or the two measured commits around the step."""
    places = []
    largest = sorted(entry.steps, key=lambda step: -abs(steps.as_rise(step).harm))
    for step in largest[:_MOST_PLACES]:
        before, after = (origin.timeline.commits[commit] for commit in (step.before, step.after))
        if after.hash == before.hash:
            places.append(code(" and ".join(after.moves_from(before).values())))
        elif after.parent != before.hash:
            places.append(f"between {_commit(before, origin)} and {_commit(after, origin)}")
        elif origin.is_releases:
            places.append(_commit(after, origin))
        else:
            request = origin.pull_request(after)
            number = f" [#{request.rpartition('/')[2]}]({request})" if request else ""
            places.append(f"{_commit(after, origin)}{number} {code(after.subject)}")
    more = len(largest) - len(places)
    return "; ".join(places + [f"{more} more"] * bool(more)) or "no single step"


def _commit(commit: Commit, origin: Origin) -> str:
    page = origin.page(commit)
    return f"[{code(commit.label)}]({quote(page, safe=':/?=&#%;')})" if page else code(commit.label)


def _text(text: str) -> str:
    """Sets text with unusual characters as code, since names and units come from the user."""
    return text if all(sign.isalnum() or sign in " .,:'/→-+()" for sign in text) else code(text)
