"""Which line pays for a growth, and where `profile` puts a sample."""

import pytest

from torchrl_bench.measure.profiling import blame
from torchrl_bench.repo import edits
from torchrl_bench.timing import late_samples, shares
from torchrl_bench.worker.profiling.line_times import Step
from torchrl_bench.worker.profiling.rows import Row
from torchrl_bench.worker.profiling.stack_sampling import CALLER, Place, Sample, Samples

FILE = "torchrl/a.py"


def place(name, source=""):
    """A line of the source by its text, or a function such as `tensordict/clone`."""
    if "/" in name:
        return Row(name, name, f"{name}.py", 1)
    lines = [line.strip() for line in source.splitlines()]
    number = lines.index(name)
    function = next(line for line in lines[number::-1] if line.startswith("def "))[4:-3]
    return Row(function, function, FILE, number + 1, source=name)


def trace(source, seconds):
    """`seconds` has the own time of each stack, whose lines are joined by ` > `."""
    steps, index = [], {(): -1}
    for text, own in seconds.items():
        stack = tuple(text.split(" > "))
        for depth in range(1, len(stack) + 1):
            if stack[:depth] not in index:
                index[stack[:depth]] = len(steps)
                row = place(stack[depth - 1], source)
                steps.append(Step(index[stack[: depth - 1]], row, own * (depth == len(stack))))
    return steps


def causes(old, before, new, after):
    edited = edits.between({FILE: old.encode()}, {FILE: new.encode()})
    found = blame.Comparison([(trace(old, before), trace(new, after))], edited).lines()
    return [(growth.source, pytest.approx(growth.seconds), growth.touched) for growth in found]


def test_a_new_line_pays_for_all_that_runs_under_it_and_the_largest_is_first():
    old = "def f():\n  x = net(a)\ndef g():\n  copy()\n"
    new = "def f():\n  check()\n  y = net(a)\n  g()\ndef g():\n  copy()\n"
    before = {"x = net(a) > tensordict/get": 900}
    after = {"check()": 20, "y = net(a) > tensordict/get": 900, "g() > copy()": 30}
    after |= {f"g() > copy() > tensordict/part{n}": 1 for n in range(100)}
    assert causes(old, before, new, after) == [("g()", 130, True), ("check()", 20, True)]


def test_work_that_moved_under_a_new_function_has_not_grown():
    old = "def f():\n  work()\n"
    new = "def f():\n  wrapper()\ndef wrapper():\n  check()\n  return work()\n"
    before = {"work() > torch/mm": 50}
    after = {"wrapper() > check()": 10, "wrapper() > return work() > torch/mm": 50}
    assert causes(old, before, new, after) == [("check()", 10, True)]


def test_a_line_that_is_written_twice_is_named_at_its_new_place():
    old, new = "def f():\n  copy()\n  a\n", "def f():\n  copy()\n  a\n  copy()\n"
    first = place("copy()", old)
    second = Row("f", "f", FILE, 4, source="copy()")
    traces = [([Step(-1, first, 9)], [Step(-1, first, 9), Step(-1, second, 5)])]
    edited = edits.between({FILE: old.encode()}, {FILE: new.encode()})
    assert [(g.line, g.seconds) for g in blame.Comparison(traces, edited).lines()] == [(4, 5)]


def test_the_neighbour_of_a_removed_line_is_not_in_the_diff():
    old, new = "def f():\n  cache()\n  work()\n", "def f():\n  work()\n"
    before, after = {"cache()": 1, "work() > torch/mm": 10}, {"work() > torch/mm": 50}
    assert causes(old, before, new, after) == [("work()", 40, False)]


def test_without_an_edit_the_nearest_line_of_torchrl_pays_and_noise_is_no_cause():
    source = "def f():\n  g()\n  big()\ndef g():\n  spec.rand()\n"
    before = {"g() > spec.rand() > importlib/search": 1, "big()": 100}
    after = {"g() > spec.rand() > importlib/search": 21, "big()": 102}
    assert causes(source, before, source, after) == [("spec.rand()", 20, False)]


def test_small_growths_add_up_in_the_line_above_them():
    source = "def f():\n  g()\ndef g():\n" + "".join(f"  x{n}\n" for n in range(50))
    before, after = ({f"g() > x{n}": own for n in range(50)} for own in (1, 2))
    assert causes(source, before, source, after) == [("g()", 50, False)]


def test_a_machine_that_slowed_down_between_the_turns_is_no_cause():
    old = "def f():\n  big()\n" + "".join(f"  x{n}\n" for n in range(300))
    before = {"big()": 300} | {f"x{n}": 1 for n in range(300)}
    after = {line: 1.3 * own for line, own in before.items()} | {"new()": 60}
    assert causes(old, before, f"{old}  new()\n", after) == [("new()", 60, True)]


def test_a_line_that_does_the_same_work_gets_only_what_the_others_leave():
    old = "def f():\n  policy()\n"
    new = f"{old}  cast()\n"
    edited = edits.between({FILE: old.encode()}, {FILE: new.encode()})
    traces = [(trace(old, {"policy()": 20}), trace(new, {"policy()": 29, "cast()": 3}))]
    found = blame.Comparison(traces, edited).lines(change=3)
    assert [(growth.source, growth.seconds) for growth in found] == [("cast()", 3)]


def test_the_cost_of_tracing_is_taken_out_of_pythons_time_only():
    steps = [Step(-1, Row(), native=6, python=20)]
    assert blame.python_speed([(steps, steps)], [(10, 10)]) == pytest.approx(0.2)


def sample(seconds, *rows):
    return Sample(CALLER, tuple(Place(row, row.line, row.source) for row in rows), seconds, 0)


def test_a_late_sample_returns_to_the_expression_before_it():
    source = "def f():\n  a != b\n  n = 1\n  cat()\n  loop()\n  return a + b\n"
    unequal, plain, cat, loop, last = (place(n.strip(), source) for n in source.splitlines()[1:])
    steps = [
        Step(-1, unequal, 630, then=1),
        Step(-1, plain, 0, then=2),
        Step(-1, cat, 49, then=3),
        Step(-1, loop, 0, python=999, then=4),
        Step(-1, last, 100),
    ]
    taken = Samples(1, [sample(679, cat), sample(200, loop), sample(100)])
    found = [s for s in late_samples.returned(taken, steps, 1).taken if s.stack]
    charged = {row.source: row.own for row in shares.by_line(found, shares.innermost).values()}
    assert charged == pytest.approx({"a != b": 630, "cat()": 49, "loop()": 200, last.source: 100})


def test_a_trace_that_ran_faster_leaves_nothing_on_a_line_that_costs_nothing():
    search, call = (place(line, "def f():\n  a in b\n  g()\n") for line in ("a in b", "g()"))
    steps = [Step(-1, search, 70, then=1), Step(-1, call, 0)]
    found = late_samples.returned(Samples(1, [sample(100, call)]), steps, 1).taken
    assert [(s.stack[-1].source, s.seconds) for s in found] == [("a in b", 100), ("g()", 0)]


def test_a_trace_that_ran_slower_takes_only_the_samples_that_came_late():
    mask, loop = (place(line, "def f():\n  a != b\n  loop\n") for line in ("a != b", "loop"))
    steps = [Step(-1, mask, 3, then=1), Step(-1, loop, 0, python=30)]
    taken = [sample(1, loop)._replace(late=late) for late in (0, 0, 0, 1e-3)]
    found = late_samples.returned(Samples(1, taken), steps, 1).taken
    charged = {row.source: row.own for row in shares.by_line(found, shares.innermost).values()}
    assert charged == pytest.approx({"a != b": 1, "loop": 3}, rel=1e-3)


def test_a_chain_of_calls_is_one_row_and_time_is_split_by_package():
    a, b, c, d, e = (Row(name, name, FILE) for name in "abcde")
    taken = [
        sample(50, a, b, c, d, place("tensordict/get")),
        sample(48, a, b, c, d, e),
        sample(2, a, place("json/decoder")),
    ]
    assert [(row.name, row.own) for row in shares.chains(taken)] == [
        ("a → 2 more → d", 100),
        ("e", 48),
    ]
    assert shares.by_package(taken) == [
        ("tensordict", 50),
        ("torchrl", 48),
        ("Python's library", 2),
    ]
