"""torchrl-bench.toml, and a case's own factor in verdicts and reports."""

import math
from types import SimpleNamespace

import pytest

from torchrl_bench.base.errors import BenchError
from torchrl_bench.gate import report
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.gate.report import commands, from_json
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import tally
from torchrl_bench.repo.commit import Commit
from torchrl_bench.suite import thresholds
from torchrl_bench.suite.catalog import Case

CASE = Case("a.B.time_c", (), 0, ("gate",), "1", "seconds", 1, False)
LINE = SimpleNamespace(
    commit=str, between=lambda a, b: [c for c in "0123456789abcdef" if a < c <= b]
)
TEXT = """[[threshold]]\ncases = "time_c"\nfactor = "30%"\nreason = "Noisy."
[[accepted]]\ncases = "time_c"\ncommit = "2"\nratio = 1.5\nreason = "A fix."\n"""


def test_a_factor_reaches_the_verdict_and_the_reports_and_a_step_is_waived_once(tmp_path):
    known = thresholds.parse("\ufeff" + TEXT.replace("\n", "\r\n"), "f", LINE, [CASE])
    steps = ("1", "2", 1.55), ("1", "2", 1.7), ("2", "3", 1.5)
    assert [known.accepted(CASE, *step) for step in steps] == ["A fix.", None, None]
    pairs = [Pair({Side.BASE: 1, Side.HEAD: 1.2 + n / 1e4}, {}, {}) for n in range(30)]
    usual, own = (tally.judge(case, pairs, 1.05, 1) for case in (CASE, known.applied(CASE)))
    assert (usual.verdict, own.verdict) == ("slower", "same")
    commit = Commit("a", "a" * 40, "a")
    report.write(Outcome(1.05, commit, commit, (own,)), tmp_path)
    assert all("Noisy." in file.read_text() for file in tmp_path.glob("report.*"))
    again = from_json.read(tmp_path / "report.json")
    assert commands.reproduce(again, again.results[0]).endswith("--factor 1.3")


def test_a_rise_from_zero_is_accepted_only_by_an_infinite_ratio():
    for ratio, reason in ("1000", None), ("inf", "A fix."):
        known = thresholds.parse(TEXT.replace("1.5", ratio), "f", LINE, [CASE])
        assert known.accepted(CASE, "1", "2", math.inf) == reason


def test_a_mistake_is_named_with_its_place():
    for old, new, message in (
        ("factor", "facter", "number 1.*Did you mean factor"),
        ('"30%"', "30%", "line 3"),
        ('reason = "A fix."', "", "accepted.*no reason"),
        ("1.5", "0.5", "accepted.*ratio must be above 1"),
        ('"30%"', "inf", "threshold.*factor must be above 1"),
        ("time_c", "time_d", "No case matches"),
    ):
        with pytest.raises(BenchError, match=f"^file.*{message}"):
            thresholds.parse(TEXT.replace(old, new), "file", LINE, [CASE])
