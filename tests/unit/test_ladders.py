"""Which sizes the check of growth climbs to and suspects, from made-up counts and times."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.measure.growth import check, choice, ladder
from torchrl_bench.measure.growth.check import Check, Growth, Point, grown_line
from torchrl_bench.measure.growth.ladder import Ladder
from torchrl_bench.measure.growth.rung import Rung
from torchrl_bench.measure.profiling import causes
from torchrl_bench.measure.sides import cap
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.phrases.growth import sentence
from torchrl_bench.repo import edits
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite import catalog, selection, thresholds, weights
from torchrl_bench.suite.catalog import Axis, Case
from torchrl_bench.worker.running.work_counts import Counted, Counts

AXES = Axis("batch", 256, 4096), Axis("capacity", 1000, 10**6)
CASE = Case("replay.Sample.time_it", (), 0, ("gate",), "1", "seconds", 60, False, axes=AXES)


def rung_of(case, elements, peak=lambda **_: 0):
    """Base makes 300 operator calls on its batch. The functions give head's extra."""
    sizes = {axis.name: axis.own for axis in AXES} | dict(case.size)
    base = Counts(3000, 300, 100 * sizes["batch"], 0, 100 * sizes["capacity"])
    head = base._replace(elements=base.elements + elements(**sizes), peak=base.peak + peak(**sizes))
    counts = {Side.BASE: base, Side.HEAD: head}
    counted = {side: Counted(0, 0.01, c.peak, 0.05, c, c) for side, c in counts.items()}
    return Rung(counted, {side: c.work for side, c in counts.items()})


def climbed(one, *extra):
    while scale := one.next_scale():
        one.add(scale, rung_of(one.at(scale), *extra))
    return one


@pytest.mark.parametrize(
    ("elements", "suspected"),
    [
        (lambda **_: 0, []),
        (lambda **_: 40_000, []),
        (lambda batch, **_: 2 * batch, []),
        (lambda batch, **_: batch**2 // 4, ["batch"]),
        (lambda capacity, **_: 5 * capacity, ["capacity"]),
    ],
)
def test_only_extra_work_that_comes_to_matter_is_suspected(elements, suspected):
    ladders = [climbed(Ladder(CASE, (axis,)), elements) for axis in AXES]
    assert [one.axes[0].name for one in ladders if one.suspicion(1.05) != 1] == suspected
    assert max(len(one.rungs) for one in ladders) <= 4
    assert suspected or not ladder.joint(ladders, 1.05)


@pytest.mark.parametrize("constant", [0, 500])
def test_a_square_is_seen_under_a_constant_where_no_larger_size_is_cheap(constant):
    one = Ladder(CASE, (Axis("batch", 4, 4096),))
    while scale := one.next_scale():
        counted = dict(rung_of(CASE, lambda **_: 0).counted)
        base = counted[Side.BASE].call
        head = base._replace(operators=303, elements=base.elements + constant + (4 * scale) ** 2)
        counted[Side.HEAD] = counted[Side.HEAD]._replace(call=head, seconds=0.5 * scale)
        one.add(scale, Rung(counted, dict.fromkeys(Side, 0.001)))
    assert one.top == 4 and one.suspicion(1.05) > 2


def test_a_product_of_two_axes_is_climbed_along_both():
    def product(batch, capacity):
        return batch * capacity // 5000

    ladders = [climbed(Ladder(CASE, (axis,)), product) for axis in AXES]
    assert [one.suspicion(1.05) for one in ladders] == [1, 1]
    both = climbed(ladder.joint(ladders, 1.05), product)
    assert both.suspicion(1.05) > 1.1
    assert both.at(both.real).name.endswith("at batch=4096, capacity=1000000")


def suspects_of(*extra):
    def once_each(title, cases, take):
        return {case: rung_of(case, *extra) for case in cases}

    checking = Check(None, once_each, [Ladder(CASE, (axis,)) for axis in AXES])
    most, found = checking.most_suspects, checking.suspects([CASE], 1.05, of_all=False)
    assert len(found) <= most
    return [sorted(dict(case.size)) for case in found]


def test_a_suspect_axis_hides_neither_a_product_nor_another_axis():
    product = suspects_of(lambda batch, capacity: batch * capacity // 3000)
    assert product == [["capacity"], ["batch", "capacity"]]
    both = suspects_of(lambda batch, **_: batch**2 // 4, lambda capacity, **_: 100 * capacity)
    assert both == [["batch"], ["capacity"]]


def test_a_square_of_memory_is_climbed_only_as_far_as_fits(monkeypatch):
    monkeypatch.setattr(cap, "memory", lambda: 1e9)
    one = climbed(
        Ladder(CASE, AXES[1:], thorough=True), lambda **_: 0, lambda capacity, **_: capacity**2
    )
    assert 1e8 < ladder.call_peak(one.rungs[one.top], Side.HEAD) < 5e8
    assert one.suspicion(1.05) > 2


def test_a_square_that_the_old_peak_hides_at_first_is_not_climbed_over_the_cap(monkeypatch):
    monkeypatch.setattr(cap, "memory", lambda: 1e9)
    one = climbed(
        Ladder(CASE, AXES[1:], thorough=True),
        lambda capacity, **_: capacity**2 // 1000,
        lambda capacity, **_: max(0, capacity**2 // 20 - 100 * capacity),
    )
    assert 1e8 < ladder.call_peak(one.rungs[one.top], Side.HEAD) < 5e8


@pytest.mark.parametrize(
    ("branch", "thorough"),
    [
        ("if len(data) > 1000: return", ["batch", "capacity"]),
        ("if len(data) > 1000: pass", ["batch", "capacity"]),
        ("if len(data) > 1000: raise ValueError", []),
        ("if len(data) > 0: pass", []),
    ],
)
def test_one_case_climbs_to_the_cap_for_a_line_that_may_wait_for_a_size(branch, thorough):
    old = f"def f(data):\n    a()\n    b()\n    {branch}\n"
    new = old.replace("a()", "x()").replace("b()", "y()") + "    unrun()\n"
    before, after = ({"torchrl/a.py": text.encode()} for text in (old, new))
    change = SimpleNamespace(
        edits=edits.between(before, after), head=SimpleNamespace(sources=after)
    )
    trace = SimpleNamespace(ran=lambda _: True, seconds=(0, 0))
    reached = {}
    for number in 2, 3:
        lines = {line for line in change.edits.lines if number in line.numbers}
        reach = SimpleNamespace(runs=True, head=trace, lines=lines, timed=lines, weight=0.1)
        reached[replace(CASE, benchmark=f"replay.Sample.time_{number}")] = reach
    chosen = choice.few(reached, change)
    assert len(chosen) == 4 and [one.axes[0].name for one in chosen if one.thorough] == thorough


def test_a_printed_name_selects_its_size_but_not_for_stored_results():
    sized = CASE.at("batch", 512).at("capacity", 9)
    assert selection.select([CASE], "gate", [f"^{sized.name}$"], any_size=True) == [sized]
    with pytest.raises(BenchError, match="leave out the part"):
        selection.select([CASE], "gate", [sized.name])
    with pytest.raises(BenchError, match="are: batch, capacity"):
        selection.matching([CASE], "Sample at length=5")


def test_the_cases_that_run_some_code_are_listed_heaviest_first():
    cases = catalog.load(paths.SUITE)
    found = weights.running(cases, "functional.py:_cat_frames_windows")
    shares = [weight.share for weight in found.values()]
    assert shares == sorted(shares, reverse=True) and shares[0] > 2 * shares[-1]
    assert found.keys() <= weights.running(cases, "~/rl/torchrl/envs/transforms/").keys()
    assert any("Windowing" in case.name for case in weights.running(cases, "unfold_done"))
    with pytest.raises(BenchError, match="Did you mean"):
        weights.running(cases, "unfold_don")


@pytest.mark.parametrize(("per_item", "climbs_on"), [(0, False), (4e-9, True)])
def test_a_line_that_no_count_sees_is_followed_beyond_the_cheap_sizes(per_item, climbs_on):
    one = Ladder(CASE, AXES[1:])
    while scale := one.next_scale():
        items = 1000 * scale
        filling, line = Counts(100 * items), {("a.py", 1): 1e-6 + per_item * items}
        counted = Counted(0, items / 10**5, 0, 0, filling, Counts(1000), None, line)
        seconds = {Side.BASE: 1e-3, Side.HEAD: 1e-3 + per_item * items}
        one.add(scale, Rung(dict.fromkeys(Side, counted), seconds))
    assert (one.top > 50, one.suspicion(1.05) > 1.2) == (climbs_on, climbs_on)


@pytest.mark.parametrize(("base_bytes", "has_failed"), [(1e8, True), (9e8, False)])
def test_going_over_the_cap_counts_only_where_base_has_room(base_bytes, has_failed, monkeypatch):
    monkeypatch.setattr(cap, "memory", lambda: 1e9)
    one = Ladder(CASE, AXES[:1], rungs={1: rung_of(CASE, lambda **_: 0)})
    one.add(4, Rung({Side.BASE: Counted(0, 0, base_bytes, 0)}, errors={Side.HEAD: "MemoryError"}))
    assert (one.suspicion(1.05) > 1) == has_failed


@pytest.mark.parametrize(("largest", "top"), [(1, 1), (3, 2), (40, 16)])
def test_a_size_that_base_cannot_run_is_noted_and_a_smaller_one_tried(largest, top):
    one = Ladder(CASE, AXES[1:], thorough=True)
    while scale := one.next_scale():
        failed = Rung(errors=dict.fromkeys(Side, "Too many"))
        one.add(scale, failed if scale > largest else rung_of(one.at(scale), lambda **_: 0))
    assert top <= one.top <= largest and len(one.failures) <= 3
    (note,) = Check(None, None, [one]).notes
    assert note.endswith(f"{one.at(one.ceiling).name}, which base does not run: Too many")


@pytest.mark.parametrize(
    ("verdict", "is_counted", "withholds"),
    [(Verdict.SAME, True, False), (Verdict.SAME, False, True)]
    + [(verdict, True, True) for verdict in (Verdict.FAILING, Verdict.SKIPPED, Verdict.FIXED)],
)
def test_only_a_measurement_clears_a_suspect(verdict, is_counted, withholds):
    one = climbed(Ladder(CASE, AXES[1:]), lambda **_: 0, lambda capacity, **_: 900 * capacity)
    case = one.at(one.top)
    full = one.rungs[one.top] if is_counted else Rung(errors={Side.HEAD: "MemoryError"})
    check = Check(None, None, [one], {case: one}, {one}, {case: full})
    assert check.completed(CaseResult(case, verdict), None).withholds_pass(1.05) == withholds


def test_a_threshold_at_a_size_holds_along_that_axis_alone():
    text = "[[threshold]]\ncases = 'Sample at batch=512'\nfactor = 3\nreason = 'Known.'"
    known = thresholds.parse(text, "file", None, [CASE])
    cases = CASE, CASE.at("batch", 999), CASE.at("capacity", 512)
    assert [known.applied(case).own_factor for case in cases] == [None, 3, None]


def test_a_step_accepted_at_one_size_does_not_hide_another_commit_s_for_the_whole_case():
    repo = SimpleNamespace(between=lambda *_: ["whole"])
    entries = (CASE.at("batch", 512).name_along_axes, "sized"), (CASE.name, "whole")
    steps = tuple(thresholds._Entry(frozenset([name]), 2, why, why) for name, why in entries)
    known = thresholds.Thresholds(repo, steps=steps)
    assert known.accepted(CASE.at("batch", 512), "base", "head", 2) == "whole"


@pytest.mark.parametrize("method", ["time_uncompiled", "time_not_compiled"])
def test_a_case_that_is_named_as_eager_is_checked_for_growth(method):
    assert choice.can_grow(replace(CASE, benchmark=f"mine.{method}"))
    assert not choice.can_grow(replace(CASE, benchmark="mine.time_compiled"))


@pytest.mark.parametrize(("second_look", "suspicion"), [(1, 1.6), (1.6, 1)])
def test_one_noisy_look_at_the_own_size_does_not_hide_a_slowdown_at_the_top(second_look, suspicion):
    one = Ladder(CASE, AXES[:1])
    while scale := one.next_scale():
        rung = rung_of(one.at(scale), lambda **_: 0)
        rung.call_seconds[Side.HEAD] *= second_look if scale == 1 and one.rungs else 1.6
        one.add(scale, rung)
    assert one.suspicion(1.05) == pytest.approx(suspicion)


@pytest.mark.parametrize(("at_top", "suspicion"), [(1.1, 1), (1.4, 1.4)])
def test_a_slowdown_that_pairs_have_shown_is_a_suspect_only_if_it_grows(at_top, suspicion):
    one = Ladder(CASE, AXES[:1], own_ratio=1.1)
    while scale := one.next_scale():
        rung = rung_of(one.at(scale), lambda **_: 0)
        rung.call_seconds[Side.HEAD] *= at_top if scale > 1 else 1.1
        one.add(scale, rung)
    assert one.suspicion(1.05) == pytest.approx(suspicion)


def test_a_slower_call_does_not_hide_a_rise_in_memory():
    one = Ladder(CASE, AXES[:1], own_ratio=3)
    while scale := one.next_scale():
        rung = rung_of(one.at(scale), lambda **_: 0)
        for side, held in zip(Side, (4e7, 1e8 if scale > 1 else 4e7), strict=True):
            rung.counted[side] = rung.counted[side]._replace(resident=held)
        one.add(scale, rung)
    assert one.suspicion(1.05) > 1.2


@pytest.mark.parametrize(("head", "blames_the_size"), [(4, False), (9, True)])
def test_a_constant_cost_is_not_said_to_come_from_the_size(head, blames_the_size):
    found = Growth(("batch",), "call", (Point(256, 1, 3), Point(512, 2, head)), 1, 1)
    told = sentence(CaseResult(CASE.at("batch", 512), Verdict.SLOWER), found)
    assert ("as the batch size grows" in told) == blames_the_size


@pytest.mark.parametrize(
    ("ratio", "accepted", "is_kept"), [(3.1, False, False), (9, False, True), (3.1, True, True)]
)
def test_a_size_is_reported_only_if_it_says_more_than_the_own_size(ratio, accepted, is_kept):
    def slower(case, ratio, **more):
        return CaseResult(case, Verdict.SLOWER, Interval(ratio, ratio, ratio), **more)

    own, sized = slower(CASE, 3, accepted=accepted), slower(CASE.at("batch", 4096), ratio)
    kept = Check(None, None, _added=[sized.case]).without_repeats([own, sized], 1.05)
    assert kept == [own, sized][: 1 + is_kept]
    assert Check(None, None).without_repeats([own, sized], 1.05) == [own, sized]


def test_saved_overhead_does_not_raise_the_power_of_the_extra_work():
    one = Ladder(CASE, (Axis("batch", 256, 1024),))
    for scale in 1, 4:
        base = Counts(operators=800, elements=10**7 * scale**2)
        counts = {Side.BASE: base, Side.HEAD: Counts(operators=30, elements=2 * base.elements)}
        counted = {side: Counted(0, 0.01, 0, 0.05, c, c) for side, c in counts.items()}
        one.add(scale, Rung(counted, {side: c.work for side, c in counts.items()}))
    assert one.extra_fit(ladder.call_work)[1].power > 2.1
    assert one.extra_fit(one.leading_part(ladder.call_work))[1].power == 2


@pytest.mark.parametrize("head_power", [1, 3])
def test_a_slowdown_in_proportion_to_the_call_is_not_said_to_grow(head_power):
    result = CaseResult(CASE.at("batch", 4096), Verdict.SLOWER)
    found = Growth(("batch",), "call", (Point(256, 1, 3), Point(4096, 16, 48)), 1, head_power)
    assert sentence(result, found).startswith("This case now takes longer: 3 times as slow")


def test_a_growth_is_placed_at_the_changed_line_that_its_profile_blames():
    def line(number, seconds=0, held=0, touched=True):
        return causes.Growth("", "torchrl/a.py", number, seconds, 1, 1, touched, held, "A.f")

    lines = line(1, 9, 9, touched=False), line(2, seconds=1), line(3, seconds=2), line(4, held=5)
    slower = CaseResult(CASE, Verdict.SLOWER, causes=causes.Causes(lines))
    assert grown_line(slower, "call") == ("torchrl/a.py", 3, "f")
    assert grown_line(slower, "peak") == ("torchrl/a.py", 4, "f")
    assert not grown_line(replace(slower, causes=causes.Causes(lines[:3])), "peak")


@pytest.mark.parametrize("power", [1, 2])
def test_a_peak_that_passes_another_late_is_given_the_power_of_its_allocation(power):
    def made(batch, **_):
        return 6e5 * (batch / 4096) ** power

    one = Ladder(CASE, AXES[:1])
    for scale in 1, 2, 8, 16:
        one.add(
            scale, rung_of(one.at(scale), made, lambda **s: 10 + 100 * max(0, made(**s) - 2.8e5))
        )
    result = CaseResult(one.at(16), Verdict.SLOWER)
    found = check._growth(one, result, "peak", ladder.call_peak, ladder.call_peak)
    assert found.head_power == pytest.approx(power, abs=0.1)


@pytest.mark.parametrize(
    ("extra", "told"), [(1e-5, "takes longer as"), (1e-3, "grows with the square of")]
)
def test_times_alone_name_a_power_only_if_two_sizes_show_the_change(extra, told):
    one = Ladder(CASE, AXES[:1])
    for scale in 1, 2, 16:
        counted = rung_of(one.at(1), lambda **_: 0).counted
        one.add(scale, Rung(counted, {Side.BASE: 0.002, Side.HEAD: 0.002 + extra * scale**2}))
    result = CaseResult(one.at(16), Verdict.SLOWER)
    found = check._growth(one, result, "call", ladder.call_seconds, ladder.call_work)
    assert f"now {told} the batch size" in sentence(result, found)
