"""Faults that come and go, and changes smaller than the noise, by seeded simulation."""

import pytest
import simulate_error_rates as simulation

NOTHING, HARMLESS, FLAKY, IN_CLOSE, IN_ROUTINE, MINORITY, CRASHES = simulation.CHANGES


@pytest.mark.parametrize("noise", ["1%", "heavy tails", "two speeds"])
@pytest.mark.parametrize("change", [IN_CLOSE, IN_ROUTINE, MINORITY, CRASHES])
def test_a_slowdown_or_a_fault_in_one_case_fails_the_gate(noise, change):
    assert simulation.outcomes(noise, change, 20)["fail"] >= 18


@pytest.mark.parametrize("noise", simulation.NOISES)
def test_noise_raises_no_alarm(noise):
    assert not simulation.outcomes(noise, NOTHING, 5)["fail"]


@pytest.mark.parametrize("change", [HARMLESS, FLAKY])
def test_a_small_rise_or_crashes_on_both_sides_are_not_blamed_on_head(change):
    assert simulation.outcomes("1%", change, 25) == {"pass": 25}


def test_noise_does_not_lift_a_small_rise_over_the_factor():
    assert simulation.outcomes("two speeds", HARMLESS, 10)["fail"] == 0


def test_a_slowdown_smaller_than_the_noise_is_confirmed_given_time(monkeypatch):
    change = dict.fromkeys(simulation.CLOSE[:1], lambda _: (1, 1.1))
    monkeypatch.setitem(simulation.CHANGES, "10%", change)
    assert simulation.outcomes("15%", "10%", 8)["fail"] >= 7
