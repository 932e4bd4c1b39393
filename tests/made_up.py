"""A made-up outcome, for the tests of the reports."""

from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.history.result_schema import StoredCauses, StoredGrowth
from torchrl_bench.measure.profiling.causes import Causes, Growth
from torchrl_bench.measure.profiling.flame import Frame
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.repo.commit import Commit
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite.catalog import Case

MARKUP = "`` ``` </details><img src=x> [link](x) @someone | **bold** $(id) \x1b[31m [red]"


def case(name, *params):
    return Case(f"family.Class.time_{name}", params, 0, ("gate", "full"), "1", "seconds", 1, False)


def stored_causes(base, case, function):
    place = {"name": function, "file": "torchrl/a.py", "line": 12, "touched": True}
    grown = [StoredGrowth(**place, seconds=2e-4, bytes=0, base_calls=1, head_calls=3)]
    return StoredCauses(base=base, version=case.version, functions=grown, operators=[], note="")


def outcome():
    growth = Growth(MARKUP, MARKUP, 12, 2e-4, 1, 3, True, function=MARKUP, source=MARKUP)
    flame = (
        Frame("all", "", 0, 0, 0, 1, 1),
        Frame(MARKUP, MARKUP, 12, 1, 0, 0.6, 0.9),
        Frame("narrow", "torchrl/a.py", 3, 1, 0.6, 0.01, -0.1),
    )
    slower = CaseResult(
        case("slow", repr(MARKUP)),
        Verdict.SLOWER,
        Interval(1.2, 1.18, 1.22),
        (0.18,) * 12,
        1e-3,
        causes=Causes((growth,), (growth,), set_up=(growth,), flame=flame),
    )
    return Outcome(
        1.05,
        Commit(MARKUP, "a" * 40, MARKUP),
        Commit("topic", "b" * 40, MARKUP),
        (
            CaseResult(
                case("same", "'cpu'"), Verdict.SAME, Interval(1, 0.99, 1.01), (0,) * 4, 1e-5
            ),
            slower,
            CaseResult(case("broken"), Verdict.BROKEN, note=f"Traceback\n```\n{MARKUP}"),
        ),
        variables={"TORCHRL_REPO": "/my clone/$HOME"},
    )
