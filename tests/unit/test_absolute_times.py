"""The vote on a series' absolute times, and the variables that belong to a series."""

from types import SimpleNamespace

import pytest
from made_up import case, stored_causes

from torchrl_bench.base.errors import BenchError
from torchrl_bench.history import absolute, conditions
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.result_schema import Observation
from torchrl_bench.history.stored import Series

CASE = case("it", "1")


def seen(at, scale):
    return Observation(at=at, seconds=2.0 * scale, stored=2.0, error=0.05)


@pytest.mark.parametrize(
    ("days", "scale"),
    [
        ([0.25], 1),
        ([4], 1),
        ([0.25, 1], 1),
        ([0.25, 4], 1),
        ([0.3, 0.25], 0.3),
        ([0.25, 0.25, 1], 1),
        ([0.95] * 5, 1),
        ([0.25] * 50 + [2] * 4, 0.25),
        ([0.25] * 50 + [2] * 5, 2),
    ],
)
def test_the_newest_runs_vote_and_no_single_one_decides(days, scale):
    assert absolute.vote(seen(at, one) for at, one in enumerate(days, 1)).scale == scale


def test_a_run_has_one_vote_however_many_commits_it_measures():
    assert absolute.vote([seen(1, 0.25)] * 12).scale == 1


def test_a_correction_keeps_ratios_and_other_versions_and_is_not_stored(tmp_path):
    for at, name in enumerate("abc", 1):
        file = ResultFile(name * 40, "env", at, {"machine": "m", "python": "3.11"}, {})
        file.set(CASE, Point(2.0 * at, 1.9 * at, 2.1 * at, 6))
        file.observations(CASE).append(seen(at, 0.5))
        file.causes[CASE.name] = stored_causes("a" * 40, CASE, "f")
        if name == "c":
            file.rows[CASE.benchmark].version = "older"
        file.write(tmp_path)
    series = Series(tmp_path, "env")

    def times(files):
        return [files[n * 40].rows[CASE.benchmark].points[CASE.params].value for n in "abc"]

    assert times(series.shown) == [1, 2, 6] and times(series.files) == [2, 4, 6]
    causes = [files["b" * 40].causes[CASE.name] for files in (series.shown, series.files)]
    assert [found.functions[0].seconds for found in causes] == [1e-4, 2e-4]


def test_a_variable_counts_if_the_code_names_it(tmp_path, monkeypatch):
    for name, text in {
        "torchrl/a.py": 'get("FAST"), get(f"MYLIB_{x}"), get("HOME"), "HF_TOKEN", "UNSET"',
        "torchrl/b.py": 'td["container"], os.environ.get("lower"), "Mixed" in os.environ',
        "torchrl/csrc/b.cpp": 'getenv("NATIVE");',
        "suite.py": "get('OF_THE_SUITE'), get('IN_THE_MATRIX')",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)
    counted = {"FAST", "MYLIB_A", "NATIVE", "OF_THE_SUITE", "OMP_PLACES", "RECORDED"}
    counted |= {"lower", "Mixed"}
    others = {"HOME", "HF_TOKEN", "IN_THE_MATRIX", "UNRELATED", "container", "CUDA_VERSION"}
    monkeypatch.setattr("os.environ", dict.fromkeys(counted | others, "private"))
    runtime = SimpleNamespace(
        python=tmp_path / "bin/python", describe=lambda: ["$OMP_PLACES", "$CUDA_VERSION"]
    )
    subject = SimpleNamespace(path=tmp_path, runtime=runtime)
    found = conditions.variables(subject, [tmp_path / "suite.py"], ["RECORDED"], ["IN_THE_MATRIX"])
    assert found.keys() == counted and "private" not in str(found)


@pytest.mark.parametrize(
    ("stored", "present", "message"),
    [
        ({}, {"X": "1"}, "X is set"),
        ({"X": "1"}, {}, "X is not set"),
        ({"X": "1", "Y": "1"}, {"X": "2", "Y": "1"}, "^X has another value[^Y]*$"),
    ],
)
def test_another_variable_is_refused_by_name(stored, present, message):
    conditions.check_variables(None, present)
    with pytest.raises(BenchError, match=message):
        conditions.check_variables(stored, present)
