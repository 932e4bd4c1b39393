"""From two sides' profiles to causes and a flame graph."""

import math

import made_up
import pytest

from torchrl_bench.measure import explain
from torchrl_bench.measure.profiling import causes, flame
from torchrl_bench.measure.profiling.causes import Causes, Growth, holding_more
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.repo.edits import Edits
from torchrl_bench.stats.decision import Verdict
from torchrl_bench.worker.profiling.rows import Row


@pytest.mark.parametrize(("sign", "change", "first"), [(1, 2, 1.5), (-1, -2, -1.5), (1, 100, 6)])
def test_causes_sum_to_no_more_than_the_change(sign, change, first):
    growths = tuple(Growth("f", "a.py", 1, sign * seconds, 1, 1, False) for seconds in (6, 2))
    found = Causes(growths, growths).within(change)
    assert [growth.seconds for growth in found.functions] == [first, first / 3]
    assert found.operators == found.functions


@pytest.mark.parametrize(
    ("change", "note"), [(8.5, ""), (20, "60% of the change is unexplained."), (math.inf, "")]
)
def test_the_note_says_how_much_the_lines_leave_unexplained(change, note):
    growths = tuple(Growth("f", "a.py", 1, seconds, 1, 1, False) for seconds in (6, 2))
    assert Causes(growths).within(change).note == note
    assert Causes(operators=growths).within(change).note == note


def test_a_line_that_holds_more_is_not_said_to_be_called_more():
    line = Row("f", "f", "torchrl/a.py", 3, calls=1, bytes=2e5, source="kept = g()")
    (found,) = holding_more([({}, {"f": line})], Edits())
    assert found.bytes == 2e5 and found.base_calls == found.head_calls


@pytest.mark.parametrize(
    ("in_worker", "named"), [(0.2, ["caller"]), (3, ["caller", "worker"]), (9, ["worker"])]
)
def test_the_caller_only_waited_if_its_workers_account_for_the_change(in_worker, named):
    own, other = (
        [Growth(n, "a.py", 1, s, 1, 1, False)] for n, s in [("caller", 10), ("worker", in_worker)]
    )
    assert [growth.name for growth in causes.with_workers(own, other, 10)] == named


def stacks(**own):
    return {
        tuple(chain): Row(chain[-1], chain[-1], "torchrl/a.py", 1, seconds)
        for chain, seconds in own.items()
    }


def test_work_that_moved_under_a_new_function_has_not_grown():
    base, head = stacks(a=1, ab=6, ac=1), stacks(a=1, an=0, anb=6, ac=3)
    frames = flame.between([(base, head)])
    assert [(f.name, f.depth, f.start, f.share, f.change) for f in frames] == [
        ("all", 0, 0, 1, 1),
        ("a", 1, 0, 1, 1),
        ("n", 2, 0, 0.6, 0),
        ("b", 3, 0, 0.6, 0),
        ("c", 2, 0.6, 0.3, 1),
    ]


def test_a_flame_graph_is_bounded_and_may_be_empty():
    deep = stacks(**{"a" * depth: 1 for depth in range(1, 150)})
    assert 0 < len(flame.between([({}, deep)])) <= flame.MOST_FRAMES
    assert flame.between([]) == flame.between([(deep, {})]) == ()


def sites(*rows):
    return {
        f"{function}:{name}:{text}": Row(name, function, "a.py", 1, calls=calls, source=text)
        for function, name, text, calls in rows
    }


OLD = ("f", "item", "n = count.item()", 1)
NEW = ("f", "item", "loss = loss.item()", 1)


@pytest.mark.parametrize(
    ("base", "head", "risen"),
    [
        pytest.param([OLD], [("f", "item", "size = count.item()", 1)], [], id="edited"),
        pytest.param([OLD], [("f", "__int__", "n = int(count)", 1)], [], id="another read"),
        pytest.param([OLD], [("g", *OLD[1:])], [], id="moved"),
        pytest.param([OLD], [("g", "item", "m = count.item()", 4)], [(1, 4)], id="into a loop"),
        pytest.param([(*OLD[:3], 2)], [OLD, NEW], [], id="one of two equal lines"),
        pytest.param([OLD], [OLD, NEW], [(0, 1)], id="new"),
        pytest.param([OLD], [("g", "nonzero", "x[mask]", 1)], [(0, 1)], id="unrelated"),
    ],
)
def test_a_line_that_was_edited_or_moved_is_not_new(base, head, risen):
    found = causes.more_frequent([(sites(*base), sites(*head))], Edits())
    assert [(growth.base_calls, growth.head_calls) for growth in found] == risen


def test_a_new_line_is_told_from_an_edited_one_beside_it():
    head = sites(NEW, ("f", "item", "size = count.item()", 1))
    (found,) = causes.more_frequent([(sites(OLD), head)], Edits())
    assert found.source == NEW[2]


def test_an_edited_line_holds_only_the_bytes_that_it_gained():
    def lines(*held):
        return {text: Row("f", "f", "a.py", 1, calls=1, bytes=n, source=text) for text, n in held}

    base, head = lines(("x = zeros(n)", 900)), lines(("y = zeros(n)", 900), ("keep(y.clone())", 90))
    (found,) = causes.holding_more([(base, head)], Edits())
    assert (found.source, found.bytes) == ("keep(y.clone())", 90)


@pytest.mark.parametrize(
    ("figures", "dropped"),
    [
        ([(0.001, 10)], []),
        ([(0.001, 11), (0.001, 10)], [11]),
        ([(0.001, 30), (0.001, 1), (0.001, 2)], [30]),
        ([(30, 40), (0.001, 0.5)], []),
    ],
)
def test_vastly_slower_calls_share_a_minute_of_profiling(figures, dropped):
    results = [
        CaseResult(made_up.case("it", str(head)), Verdict.SLOWER, base=base, head=head)
        for base, head in figures
    ]
    assert [result.head for result in explain.too_slow(results)] == dropped
