"""The calibration's edits, places, order and table."""

import json
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from torchrl_bench.base import paths
from torchrl_bench.calibration import experiments, places, plants, rewriting, summary, trials
from torchrl_bench.calibration.continuous import Run
from torchrl_bench.calibration.harmless import EDITS
from torchrl_bench.calibration.survey import Timing

SOURCE = '''
import torch

class Scale:
    @staticmethod
    def apply(value, double=False):
        """Called by the import too."""
        if double:
            value *= 2
        elif value:
            value += 1
        return value, double

    def short(self): return 1

FIRST = Scale.apply(1)
'''
(APPLY,) = rewriting.functions("torchrl/scale.py", SOURCE)


class Torch:
    ones = mul = staticmethod(lambda _: Torch)


def results(text):
    scope = {"torch": Torch, "_is_traced": bool}
    lines = (line for line in text.split("\n") if not line.startswith(("import t", "from torch")))
    exec("\n".join(lines), scope)
    apply = scope["Scale"].apply
    return scope["FIRST"], apply(0), apply(3, double=True), apply.__doc__


@pytest.mark.parametrize("edit", EDITS)
def test_a_harmless_edit_keeps_the_results(edit):
    text = EDITS[edit].apply(APPLY)
    assert text != SOURCE and results(text) == results(SOURCE)


def test_busy_work_is_one_more_line():
    text = plants.busy_work(APPLY, 5)
    assert len(text.split("\n")) == len(SOURCE.split("\n")) + 1
    assert results(text) == results(SOURCE) and APPLY.key == "torchrl/scale.py:5"


def test_a_plant_adds_its_share_and_keeps_the_result(monkeypatch):
    readings = iter([1, *range(1001, 2000)])
    monkeypatch.setattr(time, "thread_time", lambda: next(readings))
    text = plants.after_each_call(APPLY, "_extra = _took / 10 * (_state['calls'] == 1)")
    assert results(text) == results(SOURCE)
    assert next(readings) == pytest.approx(1108, abs=2)


TIMINGS = [
    Timing("long", "losses", 1e-2, 1e-8, {"own": 2, "shared": 1, "rare": 0.25, "hot": 5000}),
    Timing("short", "specs", 1e-5, 1e-8, {"shared": 1}),
]


def test_a_slowdown_is_its_share_of_the_call_and_costs_no_other_case_far_more():
    drawn = places.slowdowns(TIMINGS, False, 6, bool)
    assert {(p.timing.name, p.function) for p in drawn} == {("long", "own"), ("short", "shared")}
    for place in drawn:
        assert places.worst(TIMINGS, place.function, place.steps)[0] == pytest.approx(0.08)


def test_a_harmless_edit_is_cheap_in_every_case_that_runs_it():
    drawn = places.harmless(TIMINGS, 24, lambda *_: True)
    assert {place.edit for place in drawn} > {"added call", "swapped branches"}
    assert all(places.worst(TIMINGS, p.function, p.steps)[0] < 0.01 for p in drawn)


def test_any_prefix_of_the_trials_is_a_fair_sample():
    gated = [t for t in trials.in_order(list(trials.SIZES), 100, 10) if t.tool == "gate"]
    for size in 50, 100, 200:
        counts = Counter(t.experiment for t in gated[:size])
        assert counts["slowdown"] == pytest.approx(size / 2, abs=1)
        assert counts["harmless"] == pytest.approx(size * 0.3, abs=1)
        assert sum(t.busy for t in gated[:size]) == pytest.approx(size / 2, abs=1)


@pytest.mark.parametrize(
    ("name", "caught"),
    [("long at batch=64", True), ("not in the gate", True), ("short", False), ("a.track_b", False)],
)
def test_a_slowdown_is_caught_by_a_case_that_runs_it_at_any_size(monkeypatch, name, caught):
    row = dict.fromkeys([*experiments._SHOWN, "advisory", "note"])
    row |= {"name": name, "verdict": "slower", "hidden_costs": []}
    trial = experiments.Experiments(None, None, None)
    trial.timings = TIMINGS
    monkeypatch.setattr(trial, "_continuous", lambda *_: Run(1, 1, "", {"cases": [row]}))
    head = experiments._Head("", SimpleNamespace(key="own"), {})
    assert trial._gate(trials.Trial("slowdown", "gate", 0), head)["caught"] is caught


def test_the_documented_table_comes_from_the_committed_log():
    log = (paths.PROJECT / "docs" / "calibration.jsonl").read_text().splitlines()
    table = summary.table([json.loads(line) for line in log])
    assert table in (paths.PROJECT / "docs" / "figures.md").read_text()


@pytest.mark.parametrize(
    ("note", "logged"), [(None, None), ("/home/me/a.py:1: Warning\nIt died.", "It died.")]
)
def test_the_log_keeps_a_results_error_without_its_output(note, logged):
    result = dict.fromkeys(experiments._SHOWN) | {"name": "a", "hidden_costs": [], "note": note}
    assert experiments._briefly([result])["a"].get("note") == logged
