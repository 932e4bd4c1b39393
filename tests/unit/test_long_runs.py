"""The rules of long runs and of limits, on made-up pairs: leaks, caches, crashes and slow heads."""

import itertools
import math
import random
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from torchrl_bench.gate import evidence
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.measure.pairs.pair import LongRun, Pair
from torchrl_bench.measure.sides.process_pair import ProcessPair, Side, discounted
from torchrl_bench.measure.verdicts import leak_or_cache, long_run, sequential, tally
from torchrl_bench.measure.verdicts.leak_or_cache import Growth
from torchrl_bench.measure.verdicts.rounds import Sampler
from torchrl_bench.measure.verdicts.sequential import Effort, Rule
from torchrl_bench.suite.catalog import Case
from torchrl_bench.worker.instruments.leaks import LEAKS

CASE = Case("x.time_y", (), 0, ("gate", "full"), "1", "seconds", 1, False)
CLOSE = Rule(1.05, 100, Effort(), {CASE})
NOTHING = dict.fromkeys(LEAKS, 0)


def followed(held_after, batch_size, time_for=math.inf):
    """`held_after` gives the bytes held after so many calls. A slow machine has small batches."""
    found = Growth()

    def batch(most):
        made = min(most, batch_size)
        return made, NOTHING | {"memory": held_after(found.calls + made)}

    def rates():
        return NOTHING | {"memory": held_after(found.calls + 1) - held_after(found.calls)}

    leak_or_cache.follow(found, {"memory": 1000}, 400, batch, rates, lambda: found.calls < time_for)
    return "leak" if found.leaks else "cache" if found.caches else "unknown", found.calls


@pytest.mark.parametrize("batch_size", [3, 10_000])
@pytest.mark.parametrize(
    ("held_after", "answer", "most_calls"),
    [
        (lambda n: 20_000 * n, "leak", 5000),
        (lambda n: 2000 * n, "leak", 62_500),
        (lambda n: 5e6 * n, "leak", 250),
        (lambda n: 1e8 * (n // 20), "leak", 280),
        (lambda n: 50_000 * max(0, n - 350), "leak", 5000),
        (lambda n: 0, "cache", 650),
        (lambda n: 20_000 * min(n, 3000), "cache", 5000),
        (lambda n: 1e6 * min(n, 700), "cache", 1200),
        (lambda n: 2000 * min(n, 40_000), "cache", 62_500),
        (lambda n: 20_000 * (n % 999), "cache", 62_500),
    ],
)
def test_calls_and_amounts_tell_a_leak_from_a_cache(held_after, answer, most_calls, batch_size):
    found, calls = followed(held_after, batch_size)
    assert found == answer and calls <= most_calls


def test_the_end_of_the_time_tells_neither():
    for held_after in lambda n: 20_000 * n, lambda n: 20_000 * min(n, 3000):
        assert followed(held_after, 3, time_for=2000)[0] == "unknown"


def pair(head=1.0, leak=0, **more):
    values = {Side.BASE: 1.0, Side.HEAD: head}
    left = {name: dict.fromkeys(Side, 0) for name in LEAKS}
    left["memory"][Side.HEAD] = leak
    return Pair(values, hidden=left | {"long_run": values}, calls=600, **more)


def crash(side):
    return Pair({side.other: 1.0}, errors={side: "It died."})


class Scripted(Sampler):
    """Gives the pairs of a script, and repeats its last. The budget ends after `most` of them."""

    def __init__(self, *script, seconds=0, most=math.inf):
        lanes = SimpleNamespace(run=lambda cases, job: [job(case, {}, Side.BASE) for case in cases])
        progress = SimpleNamespace(say=print)
        super().__init__(lanes, [CASE], progress, long_runs={CASE: LongRun(600, False)})
        self._script = itertools.chain(script, itertools.repeat(script[-1]))
        self._seconds, self._most = seconds, most

    def round(self, *_, **__):
        self.rounds += 1
        self.pairs[CASE].append(found := next(self._script))
        self.spent[CASE] += self._seconds + found.extra_of_head
        if self.rounds >= self._most:
            self.deadline = 0


def exit_code(results):
    return Outcome(1.05, results=tuple(results)).exit_code


def after_long_runs(sampler):
    steady = tally.judge(CASE, [pair()] * 16, 1.05, 100)
    return long_run.check(sampler, [steady], CLOSE)


@pytest.mark.parametrize("side", Side)
@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("seconds", [0, 100])
def test_one_chance_crash_passes(side, quick, seconds):
    rule = replace(CLOSE, effort=Effort(quick=quick))
    assert exit_code(sequential.sample(Scripted(crash(side), pair(), seconds=seconds), rule)) == 0
    (result,) = after_long_runs(Scripted(crash(side), pair(), seconds=seconds))
    assert exit_code([result]) == 0 and "It died." in result.note


def test_a_crash_in_a_fifth_of_the_long_runs_does_not():
    assert exit_code(after_long_runs(Scripted(*[crash(Side.HEAD), *[pair()] * 4] * 20))) == 1


def test_an_accepted_slowdown_excuses_no_crash():
    rule = Rule(1.05, 1, Effort(), fails_run=lambda result: result.verdict == "broken")
    (result,) = sequential.sample(Scripted(*[*[pair(1.2)] * 3, crash(Side.HEAD)] * 20), rule)
    assert result.verdict == "broken"
    (result,) = sequential.sample(Scripted(crash(Side.HEAD), pair(1.2)), rule)
    assert result.verdict == "slower" and result.pairs < 16
    script = Scripted(*[*[pair(1.2)] * 3, crash(Side.HEAD)] * 20, most=14)
    (result,) = sequential.sample(script, replace(rule, effort=Effort(60)))
    assert result.verdict == "slower" and exit_code([evidence.excused(result)]) == 2


def test_an_accepted_size_may_go_over_the_cap_now_and_then():
    case, over = replace(CASE, size=(("batch", 9),)), crash(Side.HEAD)
    over.errors[Side.HEAD] = "MemoryError"
    result = tally.judge(case, [*[pair(1.2)] * 4, over] * 3, 1.05, 1)
    assert exit_code([result]) == 1 and exit_code([evidence.excused(result)]) == 0


@pytest.mark.parametrize(("ratio", "most_fail"), [(1.5, False), (1.55, False), (2.2, True)])
def test_an_accepted_step_leaves_a_set_up_its_room_for_noise(ratio, most_fail):
    case, noise = replace(CASE, own_factor=1.05 * 1.5, accepted_ratio=1.5), random.Random(0)

    def noisy():
        set_up = {Side.BASE: 1, Side.HEAD: ratio * noise.lognormvariate(0, 0.1)}
        return Pair({Side.BASE: 1, Side.HEAD: 1.5}, hidden={"set_up": set_up})

    runs = ([noisy() for _ in range(16)] for _ in range(50))
    assert {tally.judge(case, run, 1.05, 1, tally.CLOSE).fails for run in runs} == {most_fail}


def test_a_budget_that_ends_before_a_hang_is_tried_again_is_no_pass():
    routine = Rule(1.05, 100, Effort(60))
    assert exit_code(sequential.sample(Scripted(crash(Side.HEAD), pair(), most=6), routine)) == 2
    assert exit_code(after_long_runs(Scripted(crash(Side.HEAD), pair(), most=6))) == 2


def test_a_budget_that_ends_while_a_long_run_leans_slower_is_no_pass():
    assert exit_code(after_long_runs(Scripted(pair(1.08), most=2))) == 2


@pytest.mark.parametrize(
    ("growth", "code"),
    [(Growth(leaks={"memory"}), 1), (Growth(caches={"memory"}), 0), (Growth(calls=900), 2)],
)
def test_growth_is_a_leak_or_a_cache_or_undecided(monkeypatch, growth, code):
    monkeypatch.setattr(leak_or_cache, "on_head", lambda *_: growth)
    (result,) = after_long_runs(Scripted(pair(leak=20_000)))
    assert exit_code([result]) == code and ("--budget" in result.suspicion) == (code == 2)


def test_a_slower_case_tells_of_growth_that_the_glance_did_not_settle(monkeypatch):
    monkeypatch.setattr(leak_or_cache, "on_head", lambda *_: Growth(calls=900))
    steady = tally.judge(CASE, [pair(1.3)] * 16, 1.05, 100)
    (result,) = long_run.check(Scripted(pair(1.3, leak=20_000)), [steady], CLOSE)
    assert result.verdict == "slower" and "may also leak" in result.note


@pytest.mark.parametrize(
    ("fails_run", "verdicts"),
    [(lambda r: r.fails, ["slower", "undecided"]), (lambda r: False, ["slower", "slower"])],
)
def test_no_second_leak_is_followed_once_one_has_failed_the_run(monkeypatch, fails_run, verdicts):
    monkeypatch.setattr(leak_or_cache, "on_head", lambda *_: Growth(leaks={"memory"}))
    cases, scripted = [CASE, replace(CASE, params=("2",), index=1)], Scripted(pair())
    plans = dict.fromkeys(cases, LongRun(600, False))
    sampler = Sampler(scripted.lanes, cases, scripted.progress, long_runs=plans)
    sampler.round = lambda *_, **__: [sampler.pairs[c].append(pair(leak=20_000)) for c in cases]
    steady = [tally.judge(case, [pair()] * 16, 1.05, 100) for case in cases]
    found = long_run.check(sampler, steady, replace(CLOSE, fails_run=fails_run))
    assert [result.verdict for result in found] == verdicts


def test_a_slow_head_does_not_shorten_the_closer_look():
    (result,) = sequential.sample(Scripted(pair(extra_of_head=10)), CLOSE)
    assert (result.pairs, result.seconds) == (16, 160)


def test_a_vastly_slower_call_fails_on_four_pairs_without_a_long_run():
    vast = [Pair({Side.BASE: 0.001, Side.HEAD: head}) for head in (10, 11, 20, 10)]
    (result,) = sequential.sample(Scripted(*vast), CLOSE)
    assert (result.verdict, result.pairs) == ("slower", 4) and result.interval.low > 1000
    assert not long_run.is_wanted(result)
    (result,) = sequential.sample(Scripted(*[vast[0], crash(Side.HEAD)] * 2, vast[0]), CLOSE)
    assert (result.verdict, result.pairs) == ("slower", 2)


def test_a_flaky_base_does_not_excuse_a_hang():
    both = Pair(errors={Side.BASE: "It died.", Side.HEAD: "It hangs."})
    (result,) = sequential.sample(Scripted(both, both, crash(Side.HEAD)), CLOSE)
    assert result.verdict == "broken"
    assert sequential.sample(Scripted(both), CLOSE)[0].verdict == "failing"


def test_a_long_run_passes_on_four_pairs_and_no_fewer():
    sampler = Scripted(pair(1.04), seconds=1000)
    assert exit_code(after_long_runs(sampler)) == 0 and sampler.rounds == 4
    assert exit_code(after_long_runs(Scripted(pair(), most=3))) == 2


def test_a_crash_that_only_base_has_in_a_long_run_passes():
    class Late(Scripted):
        def round(self, cases, title, seconds, **_):
            self._script = iter([crash(Side.BASE) if seconds(CASE) == long_run.SECONDS else pair()])
            super().round()

    assert exit_code(after_long_runs(sampler := Late(pair()))) == 0 and sampler.rounds == 6


def test_a_case_that_may_pass_leaves_half_the_budget_to_the_long_runs():
    result = tally.judge(CASE, [pair(head) for head in (1, 1.06) * 2], 1.05, 1)
    rule = replace(CLOSE, effort=Effort(60))
    assert [rule.is_open(result, 4, spare) for spare in (True, False)] == [True, False]


def test_a_case_that_lacks_only_its_closer_look_is_the_same_in_a_failed_run():
    (result,) = sequential.sample(sampler := Scripted(pair(), most=4), CLOSE)
    settled = sequential.without_closer_look(sampler, CLOSE, result)
    assert (result.verdict, settled.verdict, settled.pairs) == ("undecided", "same", 4)


def test_a_cost_that_the_brief_pairs_miss_gets_more_long_ones():
    assert exit_code(after_long_runs(Scripted(*[pair(1.08)] * 2, *[pair()] * 2, pair(1.08)))) == 1


@pytest.mark.parametrize(
    ("first", "concurrent", "long_ones"),
    [(pair(1.02), set(), 1), (pair(1.03), set(), 4), (pair(1.02), {CASE}, 2)],
)
def test_one_run_is_long_unless_head_looks_worse_or_has_threads(first, concurrent, long_ones):
    class Counting(Scripted):
        def round(self, cases, title, seconds, **_):
            lengths.append(seconds(CASE))
            super().round()

    lengths, sampler = [], Counting(first, pair())
    sampler.concurrent = concurrent
    assert exit_code(after_long_runs(sampler)) == 0
    assert lengths.count(long_run.SECONDS) == long_ones


@pytest.mark.parametrize(("on_head", "is_long"), [(3900, []), (20_000, [False, True])])
def test_only_a_confirmed_rise_gets_a_long_filling(monkeypatch, on_head, is_long):
    allowed = []

    def fill(*arguments):
        allowed.append(arguments[-1] - time.monotonic())
        return Growth(leaks={"memory"} if allowed[-1] > 60 else set())

    monkeypatch.setattr(leak_or_cache, "on_head", fill)
    leaky = pair(leak=on_head)
    leaky.hidden["memory"][Side.BASE] = 3000
    assert exit_code(after_long_runs(Scripted(leaky))) == any(is_long)
    assert [seconds > 60 for seconds in allowed] == is_long


def test_a_head_without_base_has_no_extra_time():
    def nothing(*_):
        return None

    alone = ProcessPair(CASE)
    worker = SimpleNamespace(**dict.fromkeys(("resume", "send", "receive", "pause"), nothing))
    alone.workers = {Side.HEAD: worker}
    alone.in_turn(nothing)
    assert alone.extra_of_head == 0


def test_some_of_heads_extra_time_always_counts():
    assert [discounted(100, extra) for extra in (-5, 50, 100)] == [100, 50, 5]
