"""What lets a slower test of the repository pass, and what must not."""

import math
from types import SimpleNamespace

import pytest

from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.gate.repository_tests import comparison, search
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.worker.kinds.held_session import Listing, OwnWork
from torchrl_bench.worker.tracing import probed_test


@pytest.mark.parametrize(
    ("head", "ratio", "excused"),
    [
        (OwnWork("other"), math.inf, True),
        (OwnWork("", 1000, 1000), math.inf, False),
        (OwnWork("", 12, 6), 100, True),
        (OwnWork("", 11, 4), 100, False),
        (OwnWork("", 11, 4), 2.1, False),
        (OwnWork("", 600, 4), 100, True),
        (OwnWork("", 10, 4), 3, False),
        (OwnWork("", 8, 2), 3, False),
    ],
)
def test_only_more_work_of_the_test_itself_excuses_it(head, ratio, excused):
    assert comparison.excuses(OwnWork("", 10, 4), head, ratio) is excused


def test_base_is_tried_again_after_a_timeout(monkeypatch):
    answers, limits = ["It ran.", search._TOO_LONG], []
    monkeypatch.setattr(search.Search, "_probe", lambda *a: limits.append(a[-1]) or answers.pop())
    assert search.Search(None, [], set(), 0)._on_base("test", {}, 2, 1) == "It ran."
    assert limits == [2, 7]


def test_a_file_that_is_late_on_base_alone_is_noticed():
    def side(*late):
        listing = Listing([], dict.fromkeys(late, "late"), set(late), "")
        return SimpleNamespace(template=SimpleNamespace(call={probed_test.listing: listing}.get))

    found = search.Search(None, [], set(), 0)
    found.work({Side.BASE: side("one", "both"), Side.HEAD: side("both")})
    assert found.late_on_base == {"one"}


def test_an_earlier_releases_reason_to_leave_all_tests_out_is_no_crash():
    left_out = {"All tests": "They need the native extension."}
    assert Outcome(1.05, left_out=("a",), tests_left_out=left_out).verdict == "pass"
