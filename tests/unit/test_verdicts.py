"""From pairs that failed or skipped to a case's verdict, and from cases to the exit code."""

import pytest

from torchrl_bench.base import inputs
from torchrl_bench.base.errors import BenchError
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import tally
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.stats.decision import Verdict
from torchrl_bench.suite.catalog import Case

CASE = Case("x.time_y", (), 0, ("gate", "full"), "1", "seconds", 1, False)


def pairs(script):
    """Each word is a pair, base then head: o for ok, s for a skip, e for an error."""
    for word in script.split():
        states = dict(zip(Side, word, strict=True))
        yield Pair(
            *(
                {side: content for side in Side if states[side] == state}
                for state, content in (("o", 1.0), ("s", "a reason"), ("e", "an error"))
            )
        )


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("oo oo oo oo", "same"),
        ("oo oo", "undecided"),
        ("oe oe", "broken"),
        ("os os", "broken"),
        ("se se", "failing"),
        ("es os os os", "broken"),
        ("ee oe oe oe", "broken"),
        ("oe oo oo oe", "undecided"),
        ("oe oo oe oo oe oe oe oo", "broken"),
        ("oe eo oe oe oe oe oe oe oe oo", "broken"),
        ("eo eo", "undecided"),
        ("eo eo oo oo oo oo", "same"),
        ("eo eo eo eo eo eo", "fixed"),
        ("ee ee", "failing"),
        ("es es", "failing"),
        ("ss ss", "skipped"),
        ("so so", "skipped"),
        ("oe oo", "undecided"),
        ("oe oo oo oo oo oo", "undecided"),
        ("oe oo oo oo oo oo oo oo", "same"),
        ("oe eo oe oo", "undecided"),
    ],
)
def test_a_case_s_verdict(script, verdict):
    result = tally.judge(CASE, list(pairs(script)), 1.05, 1)
    assert result.verdict == verdict
    assert bool(result.note) == (set(script) != {"o", " "})


@pytest.mark.parametrize(
    ("verdicts", "options", "code"),
    [
        ("same faster fixed skipped", {}, 0),
        ("same failing failing", {}, 0),
        ("same " * 99 + "undecided", {}, 2),
        ("same " * 8 + "failing slower", {}, 1),
        ("same undecided", {"strict": True}, 1),
        ("same slower", {}, 1),
        ("broken", {}, 1),
        ("same slower!", {}, 0),
        ("slower! slower", {}, 1),
        ("undecided failing skipped", {}, 2),
        ("", {"error": "no base"}, 2),
        ("", {"head_error": "no head"}, 1),
        ("", {"identical": True}, 0),
    ],
)
def test_the_exit_code(verdicts, options, code):
    results = [
        CaseResult(CASE, Verdict(word.rstrip("!")), accepted=word.endswith("!"))
        for word in verdicts.split()
    ]
    assert Outcome(1.05, results=tuple(results), **options).exit_code == code


def test_factors_and_budgets_as_people_type_them():
    assert [inputs.factor(text) for text in ("1.05", "5%", " 5 % ")] == [1.05] * 3
    assert [inputs.seconds(text) for text in ("90", "90s", "1.5m", "1.5 min")] == [90] * 4
    for text in "0.05", "1", "nan", "inf", "-5%", "1,05":
        with pytest.raises(BenchError, match=r"such as 1\.05"):
            inputs.factor(text)
    for text in "0", "-1", "soon":
        with pytest.raises(BenchError, match="such as 90"):
            inputs.seconds(text)
