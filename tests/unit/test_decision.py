"""Seeded simulations of the gate's own sampling loop, on made-up machines."""

import itertools
import math
import random
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchrl_bench.measure import closer_look, engine
from torchrl_bench.measure.growth.check import Check
from torchrl_bench.measure.pairs import pair
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.tracing.reach import Reach
from torchrl_bench.measure.verdicts import rounds, sequential
from torchrl_bench.stats import decision
from torchrl_bench.stats.decision import Verdict
from torchrl_bench.suite.catalog import Case

SILENT = SimpleNamespace(step=lambda *_: nullcontext(), advance=lambda: None)


def quiet(chance, position):
    return chance.gauss(0, 0.01)


def outliers(chance, position):
    return quiet(chance, position) + (chance.uniform(0.2, 1) if chance.random() < 0.03 else 0)


def two_speeds(chance, position):
    """A process is either lucky or 10% slower, for its whole life. It breaks a t-test."""
    return chance.choice([0, 0.1]) + chance.gauss(0, 0.001)


def second_is_faster(chance, position):
    return quiet(chance, position) - 0.08 * position


def very_noisy(chance, position):
    return chance.gauss(0, 0.15)


class Machine:
    """Stands in for the lanes. Its speed drifts, also between the two sides of a pair."""

    room = 0

    def __init__(self, seed, bias, effects):
        self.chance, self.bias, self.effects = random.Random(seed), bias, effects
        self.drift = self.imports = 0

    def room_for(self, cases):
        return self.room

    def reload(self, jobs, new_hash_seed, may_keep):
        is_new = not (may_keep and self.imports)
        self.imports += is_new
        return is_new

    def run(self, cases, job, repeats):
        for case in cases:
            for first in self.chance.sample(list(Side), 2) * (repeats // 2):
                job(case, None, first)

    def measure(self, case, sides, first, seconds, known, calls):
        values = {}
        self.drift += self.chance.gauss(0, 0.2)
        for position, side in enumerate([first, first.other]):
            self.drift = 0.99 * self.drift + self.chance.gauss(0, 0.003)
            effect = self.effects.get(case.index, 1) if side is Side.HEAD else 1
            values[side] = effect * math.exp(self.drift + self.bias(self.chance, position))
        return Pair(values)


@pytest.fixture
def simulate(monkeypatch):
    def run(seed, bias, count, effects=None, factor=1.05, effort=None, fails_run=None, **sets):
        machine = run.machine = Machine(seed, bias, effects or {})
        monkeypatch.setattr(pair, "measure", machine.measure)
        cases = [Case("x.time_y", (), i, (), "1", "seconds", 1, False) for i in range(count)]
        sets = {name: {cases[index] for index in indexes} for name, indexes in sets.items()}
        effort = effort or sequential.Effort()
        rule = sequential.Rule(factor, count, effort, fails_run=fails_run, **sets)
        return sequential.sample(
            rounds.Sampler(machine, cases, SILENT, rule.effort.deadline()), rule
        )

    return run


@pytest.mark.parametrize("bias", [quiet, outliers, two_speeds, second_is_faster, very_noisy])
def test_300_unchanged_cases_raise_no_alarm(simulate, bias):
    for seed in range(2):
        verdicts = {result.verdict for result in simulate(seed, bias, 300)}
        assert verdicts <= {Verdict.SAME, Verdict.UNDECIDED}


def test_rounds_of_eight_pairs_find_a_slowdown_and_raise_no_alarm(simulate, monkeypatch):
    monkeypatch.setattr(Machine, "room", 8)
    slow, *others = simulate(0, second_is_faster, 100, {0: 1.15})
    assert slow.verdict is Verdict.SLOWER and slow.pairs % 8 == 0
    assert {result.verdict for result in others} <= {Verdict.SAME, Verdict.UNDECIDED}


def test_the_false_alarm_rate_holds_over_every_look_with_hostile_noise():
    """Coin flips of 20% are the worst case: a lucky streak looks exactly like a regression."""
    chance, runs, alarms = random.Random(0), 1000, 0
    for _ in range(runs):
        ratios = [chance.choice([-0.2, 0.2]) for _ in range(24)]
        looks = (decision.estimate(ratios[:n], 1.05, 1) for n in range(4, 25, 2))
        alarms += any(interval.verdict(1.05) is Verdict.SLOWER for interval in looks)
    assert alarms / runs <= decision.FALSE_ALARM_RATE


@pytest.mark.parametrize("bias", [quiet, outliers])
def test_clear_cases_stop_early_and_changes_among_300_are_found(simulate, bias):
    effects = dict.fromkeys(range(10), 1.10) | dict.fromkeys(range(10, 20), 1 / 1.10)
    results = simulate(1, bias, 300, effects)
    verdicts = [result.verdict for result in results]
    assert verdicts == [Verdict.SLOWER] * 10 + [Verdict.FASTER] * 10 + [Verdict.SAME] * 280
    assert sum(result.pairs for result in results[20:]) / 280 < 6
    assert sum(r.interval.low <= 1.10 <= r.interval.high for r in results[:10]) >= 8


def test_five_per_cent_is_found_at_a_factor_of_1_02(simulate):
    results = simulate(2, quiet, 25, dict.fromkeys(range(25), 1.05), factor=1.02)
    assert {result.verdict for result in results} == {Verdict.SLOWER}


@pytest.mark.parametrize("bias", [outliers, two_speeds, very_noisy])
def test_a_large_slowdown_is_never_called_the_same(simulate, bias):
    results = simulate(3, bias, 100, dict.fromkeys(range(100), 1.20))
    assert Verdict.SAME not in {result.verdict for result in results}


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.06])
def test_eight_per_cent_rarely_passes_and_a_pass_has_an_interval(simulate, noise):
    effects = dict.fromkeys(range(200), 1.08)
    results = simulate(8, lambda chance, _: chance.gauss(0, noise / 2**0.5), 300, effects)
    assert sum(result.verdict is Verdict.SLOWER for result in results[:200]) >= 190
    assert all(r.pairs >= 4 and r.interval.high < 1.08 for r in results if r.verdict == "same")


def test_once_a_case_fails_the_run_only_the_clearest_suspects_are_confirmed(simulate):
    effects = dict.fromkeys(range(40), 1.1) | {7: 2}
    results = simulate(9, quiet, 50, effects, fails_run=lambda result: result.fails)
    slower = [result for result in results if result.verdict is Verdict.SLOWER]
    assert slower == [results[7]]
    assert {result.pairs for result in results if result not in slower} == {2}


def test_a_leading_case_fails_the_run_before_the_others_are_sampled(simulate):
    results = simulate(9, quiet, 50, {1: 1.1}, fails_run=lambda r: r.fails, leading=range(3))
    assert [result.verdict for result in results[:3]] == ["same", "slower", "same"]
    assert all(result.is_unsampled for result in results[3:])


def test_a_run_passes_only_when_every_case_has_its_interval(simulate):
    results = simulate(9, quiet, 50, fails_run=lambda r: r.fails, leading=range(3))
    assert all(result.verdict == "same" and result.pairs >= 4 for result in results)


def test_only_the_pairs_that_look_for_a_rare_fault_share_an_import(simulate):
    (harmless,) = simulate(9, quiet, 1, close=[0])
    assert (harmless.pairs, simulate.machine.imports) == (16, 2)
    (slower,) = simulate(9, quiet, 1, {0: 1.1}, close=[0])
    assert slower.verdict == "slower" and simulate.machine.imports == slower.pairs / 2


def test_slowdowns_that_do_not_fail_the_run_stop_nothing(simulate):
    effects = dict.fromkeys(range(10), 2) | {10: 1.1}
    results = simulate(10, quiet, 20, effects, fails_run=lambda r: r.fails and r.case.index >= 10)
    assert [index for index, r in enumerate(results) if r.verdict is Verdict.SLOWER] == [10]
    results = simulate(10, quiet, 20, effects, fails_run=lambda r: False)
    assert [result.verdict for result in results] == ["slower"] * 11 + ["same"] * 9


def test_quick_still_confirms_a_clear_change(simulate):
    results = simulate(4, quiet, 300, {0: 1.5}, effort=sequential.Effort(quick=True))
    assert results[0].verdict is Verdict.SLOWER


def test_a_spent_budget_leaves_cases_undecided(simulate):
    results = simulate(5, quiet, 3, effort=sequential.Effort(budget=1e-9))
    assert {(result.verdict, result.interval) for result in results} == {(Verdict.UNDECIDED, None)}


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(-2, 2), min_size=4, max_size=40), st.integers(1, 300))
def test_swapping_the_sides_inverts_the_interval(ratios, count):
    forward = decision.estimate(ratios, 1.05, count)
    backward = decision.estimate([-ratio for ratio in ratios], 1.05, count)
    assert forward.low <= forward.ratio <= forward.high
    assert forward.ratio * backward.ratio == pytest.approx(1)
    if min(ratios) < 0.15 and max(ratios) > -0.15 and len(set(ratios)) > 1:
        assert forward.low * backward.high == pytest.approx(1)


def test_a_clear_gain_needs_few_pairs_and_a_clear_loss_needs_the_sign_test():
    gain, loss = (decision.estimate([sign * 0.4] * 4, 1.05, 100) for sign in (-1, 1))
    assert (gain.verdict(1.05), loss.verdict(1.05)) == (Verdict.FASTER, Verdict.UNDECIDED)


def test_a_budget_goes_to_the_suspects_first(simulate, monkeypatch):
    ticks = itertools.count()
    for module in sequential, rounds:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    results = simulate(6, quiet, 100, {50: 2}, effort=sequential.Effort(budget=500))
    assert results[50].verdict is Verdict.SLOWER
    assert sum(result.pairs for result in results) < 250


def test_a_first_look_leaves_half_of_the_budget_to_the_larger_sizes(monkeypatch):
    ticks = itertools.count()
    for module in sequential, rounds, engine:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    # The own size is too noisy for a verdict within the budget.
    own = Case("x.time_y", (), 0, (), "1", "seconds", 1, False)
    large, ratios = own.at("batch", 64), itertools.cycle([1.3, 1.3, 1.3, 0.95])
    monkeypatch.setattr(
        pair,
        "measure",
        lambda case, *_: Pair({Side.BASE: 1, Side.HEAD: 3 if case.size else next(ratios)}),
    )
    effort = sequential.Effort(budget=120)
    rule = sequential.Rule(1.05, 2, effort, fails_run=lambda r: r.fails, leading={own})
    sampler = rounds.Sampler(Machine(0, quiet, {}), [own], SILENT, effort.deadline())
    measuring = engine.Engine(None, None, None)
    measuring.tracer, measuring.growth = mock.MagicMock(), Check(None, lambda *_: None)
    monkeypatch.setattr(Check, "peaks", lambda *_: {})
    found = measuring._sampled(sampler, rule, [], lambda _: [large])
    assert [result.verdict for result in found] == ["undecided", "slower"]


def test_a_case_with_workers_leads_only_if_no_plain_timing_does():
    plain = Case("x.time_y", (), 0, (), "1", "seconds", 1, False)
    workers = replace(plain, benchmark="x.time_z", multiprocess=True)
    both = dict.fromkeys([plain, workers], Reach(frozenset()))
    assert closer_look.leading(both, set(both)) == {plain}
    assert closer_look.leading({workers: both[workers]}, {workers}) == {workers}


def test_every_case_gets_its_first_pairs_before_a_suspect_gets_more(simulate, monkeypatch):
    ticks = itertools.count()
    for module in sequential, rounds:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    results = simulate(7, quiet, 6, {0: 2}, effort=sequential.Effort(budget=70))
    assert results[0].is_suspect(1.05)
    assert [result.verdict for result in results[1:]] == [Verdict.SAME] * 5
