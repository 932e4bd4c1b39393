"""Faults that come and go, and changes smaller than the noise, by seeded simulation."""

import pytest
import simulate_error_rates as simulation

_, FLAKY, TEN_PER_CENT, MINORITY, CRASHES = simulation.EFFECTS


@pytest.mark.parametrize("noise", ["1%", "heavy tails", "two speeds"])
def test_a_fault_in_a_minority_of_processes_fails_the_gate(noise):
    assert simulation.verdicts(noise, MINORITY, 20)["slower"] >= 17
    assert simulation.verdicts(noise, CRASHES, 20)["broken"] >= 18


@pytest.mark.parametrize("noise", simulation.NOISES)
def test_a_closer_look_raises_no_alarm(noise):
    assert set(simulation.verdicts(noise, "nothing", 20)) <= {"same", "undecided"}


def test_a_case_that_crashes_on_both_sides_is_not_blamed_on_head():
    assert simulation.verdicts("1%", FLAKY, 50) == {"same": 50}


def test_a_slowdown_smaller_than_the_noise_is_confirmed_given_time():
    assert simulation.verdicts("15%", TEN_PER_CENT, 8)["slower"] >= 7
