"""`show` and the release notes, on a made-up history whose changes are known."""

import random
from dataclasses import replace

import made_up
import pytest
from conftest import Checkout

from torchrl_bench.base.errors import BenchError
from torchrl_bench.history import showing, steps
from torchrl_bench.history.changes import Course
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.steps import Policy
from torchrl_bench.history.stored import Series
from torchrl_bench.history.timeline import Timeline
from torchrl_bench.history.whose import Share, Split, Splits
from torchrl_bench.site import notes
from torchrl_bench.site.origin import Origin

OWN, MIXED, BOTH, BROKEN = (made_up.case(name) for name in ("own", "mixed", "both", "broken"))
FIGURES = {
    OWN: (1, 3, 3, 3, 3, 3, 3, 3, 3, 3),
    MIXED: (1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5),
    BOTH: (1, 1, 0.9, 0.9, 0.8, 0.8, 0.7, 0.63, 0.57, 0.57),
    BROKEN: (*[1] * 9, None),
}
URL = "https://github.com/pytorch/rl/"


def point(value, margin=1.01):
    return Point(1, 1 / margin, margin, 6).scaled(value / 1000) if value else Point(None)


class History:
    """Ten commits, of which the fifth also takes a new tensordict, and a newer side branch."""

    def __init__(self, folder):
        repo = Checkout(folder / "rl")
        repo.write("version.txt", "1")
        repo.git("init", "--initial-branch=main")
        self.commits = [repo.save(f"{made_up.MARKUP} (#{number})") for number in range(10)]
        repo.git("checkout", "-b", "side", self.commits[0])
        self.side = repo.save("Aside")
        self.timeline = Timeline(repo, "main")
        self.origin = Origin(self.timeline, False, f"{URL}commit/", ())
        self.series = Series(folder / "m", "env", {"machine": "m", "python": "3"})
        self.splits = Splits(self.series.folder, "env")
        for number, commit in enumerate(self.commits):
            file = self.series.file(commit, number)
            file.versions = {"tensordict": "2" if number >= 4 else "1", "torchrl": str(number)}
            for case, values in FIGURES.items():
                file.set(case, point(values[number]))
        self.series.file(self.side, 0).set(OWN, point(2))

    def notes(self, first=0, last=9):
        ends = (self.series.files[self.commits[number]] for number in (first, last))
        files = list(self.series.files.values())
        return notes.find(files, *ends, list(FIGURES), self.timeline, Policy(), self.splits)

    def whose(self, *ends):
        return {entry.case: entry.whose.words for entry in self.notes(*ends).entries}

    def split(self, case, torchrl, dependencies):
        shares = [Share(verdict=verdict, ratio=ratio) for verdict, ratio in (torchrl, dependencies)]
        split = Split(
            **{"case": case.name, "version": "1", "machine": "m"},
            **{"before": self.commits[3], "after": self.commits[4]},
            **{"differences": {"tensordict": ("1", "2")}},
            **{"torchrl": shares[0], "dependencies": shares[1]},
        )
        self.splits.add([split])
        self.splits = Splits(self.series.folder, "env")


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def test_show_tells_every_step_of_a_long_range_and_of_a_side_branch(history):
    def shown(*commits):
        files = history.timeline.ordered(history.series.files[commit] for commit in commits)
        found = showing.lines(history.series, files, list(FIGURES), history.timeline, Policy())
        return "\n".join(found)

    table = shown(*history.commits[1:])
    assert f"(+200% since {history.commits[0][:8]})" in table and "1 slower, 6 faster" in table
    assert table.count("%") == 7 and "6 of the 9 commits" in table
    assert "2 slower, 6 faster" in shown(*history.commits, history.side)


def test_notes_since_a_patch_release_name_an_older_commit_that_it_lacks(history):
    files, timeline = history.series.files, history.timeline
    # The side branch is dated between the last two commits of main.
    order = [*history.commits[:-1], history.side, history.commits[-1]]
    timeline.commits = {c: replace(timeline.commits[c], position=n) for n, c in enumerate(order)}
    ends = files[history.side], files[history.commits[-1]]
    found = notes.find(list(files.values()), *ends, [OWN], timeline, Policy(), history.splits)
    assert [step.after for step in found.entries[0].steps] == [history.commits[1]]


def test_notes_leave_out_the_steps_of_earlier_releases_on_side_branches(history):
    files, timeline = history.series.files, history.timeline
    order = [history.commits[0], history.side, *history.commits[1:]]
    timeline.commits = {
        c: replace(timeline.commits[c], position=n, tag=c[:4], on_main=n == 0 or n > 7)
        for n, c in enumerate(order)
    }
    files[history.side].set(OWN, point(3))
    files[history.commits[-1]].set(OWN, point(9))
    (own,) = (entry for entry in history.notes(8, 9).entries if entry.case == OWN)
    assert [step.after for step in own.steps] == [history.commits[-1]]


def test_a_change_is_credited_only_as_far_as_it_was_measured(history):
    unknown = "not known (TorchRL's or tensordict's)"
    partly = "partly TorchRL's, and the rest not known"
    assert history.whose() == {OWN: "TorchRL's", MIXED: unknown, BOTH: partly}
    assert history.whose(4, 9) == {BOTH: "TorchRL's"}
    history.split(MIXED, ("undecided", 0.7), ("undecided", 0.7))
    assert history.whose()[MIXED] == history.whose(3, 4)[MIXED] == unknown
    history.split(MIXED, ("same", 1), ("undecided", 0.5))
    history.split(BOTH, ("slower", 1.2), ("faster", 0.74))
    assert history.whose()[BOTH] == "TorchRL's and tensordict's"
    assert history.whose(3, 4) == {MIXED: "tensordict's", BOTH: "tensordict's"}
    history.series.files[history.commits[4]].versions["tensordict"] = "3"
    assert history.whose(3, 4)[MIXED] == unknown
    history.series.files[history.commits[0]].versions = {}
    assert history.whose()[OWN] == "not known (no dependencies were recorded)"
    next(history.series.folder.glob("*.jsonl")).write_text("<<<<<<<")
    with pytest.raises(BenchError, match="Restore it from git"):
        Splits(history.series.folder, "env")


def test_the_notes_give_the_largest_change_first_with_its_commit_and_pull_request(history):
    told = "\n".join(notes.as_markdown(history.notes(), history.origin)).split("\n")
    own, mixed, both = (line for line in told if line.startswith("| `family"))
    commit = history.commits[1]
    assert "**slower \u00d73.00** | 1 ms → 3 ms | TorchRL's | " in own
    assert f"[`{commit[:8]}`]({URL}commit/{commit}) [#1]({URL}pull/1) ```` `` ```" in own
    assert "faster \u00d70.50" in mixed and both.endswith("; 2 more |")
    assert own.count("|") == 6 and "\x1b" not in own
    assert f"- `{BROKEN.name}`" in told and "`tensordict 1 → 2`" in told[4]


def test_a_bisection_is_offered_only_where_a_commit_lies_between(history):
    first, _, third = history.commits[:3]
    assert len(history.origin.commands(OWN, first, history.side)) == 1
    assert len(history.origin.commands(OWN, first, third)) == 2


def test_two_commits_of_a_long_history_differ_only_across_a_step():
    chance, files = random.Random(0), [ResultFile(str(n), "env", n, {}, {}) for n in range(200)]
    for number, file in enumerate(files):
        file.set(OWN, point((1.2 if number >= 100 else 1) * chance.gauss(1, 0.015), margin=1.03))
    course = Course(OWN, files, 1.05)
    (step,) = steps.of(course, Policy())
    changes = {course.change(str(a), str(b)) for a in range(100) for b in range(200)}
    assert sorted(change.verdict for change in changes) == ["same", "slower"]
    assert step.interval == step.since == course.change("0", "199").interval
