"""A benchmark's declared sizes, and running it at another size."""

import pytest
from asv_runner.discovery import get_benchmark_from_name

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.suite import catalog, selection
from torchrl_bench.suite.catalog import Axis
from torchrl_bench.worker.kinds import sizes

SUITE = """
class Table:
    param_names = ["rows"]
    params = [[2, 3]]
    columns = 5
    sizes = %s

    def track_cells(self, rows):
        return rows * self.columns
"""


def suite_with(folder, declared):
    suite = folder / "sized_suite"
    suite.mkdir()
    (suite / "__init__.py").touch()
    (suite / "tables.py").write_text(SUITE % declared)
    return suite


def test_a_case_runs_at_another_size_of_a_parameter_or_an_attribute(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    suite = suite_with(tmp_path, {"rows": 100, "columns": 70})
    case = catalog.load(suite)[1]
    assert case.axes == (Axis("rows", 3, 100), Axis("columns", 5, 70))

    def cells(case):
        asv_id, size = sizes.split(case.asv_id)
        benchmark = get_benchmark_from_name(str(suite), asv_id)
        sizes.apply(benchmark, size)
        return benchmark.do_run()

    both = case.at("rows", 10).at("columns", 7)
    assert [cells(case.at("rows", 10)), cells(both), cells(case)] == [50, 70, 15]
    assert both.name == "tables.Table.track_cells(3) at rows=10, columns=7"


@pytest.mark.parametrize("declared", [{"colums": 70}, {"columns": 1e3}, {"columns": 0}])
def test_a_wrong_axis_is_refused_by_name(tmp_path, declared):
    with pytest.raises(BenchError, match="Each key must name a parameter or an attribute"):
        catalog.load(suite_with(tmp_path, declared))


def test_an_axis_can_belong_to_some_points_only(tmp_path):
    first, second = catalog.load(suite_with(tmp_path, {"columns": (70, {"rows": [3]})}))
    assert (first.axes, second.axes) == ((), (Axis("columns", 5, 70),))


def test_an_axis_for_a_misspelt_parameter_is_refused(tmp_path):
    with pytest.raises(BenchError, match="limits 'columns' to 'rowz'"):
        catalog.load(suite_with(tmp_path, {"columns": (70, {"rowz": [3]})}))


def test_counts_at_a_second_size_follow_their_timing_and_stay_out_of_a_gate():
    cases = selection.select(catalog.load(paths.SUITE), "gate", ["Transformed.*'cat_frames'"])
    second = [case for case in cases if case.is_second_size]
    assert {case.params[1:] for case in second} == {
        ("'cpu'", f"'{size}'")
        for size in ("capacity=8192", "batch=2048", "length=256", "observations=64")
    }
    timings = catalog.distinct_work(cases)
    assert {case.measure for case in timings} == {"time"}
    assert selection.with_counts(timings, cases) == set(cases)
    assert set(cases) - set(selection.without_second_sizes(cases, [])) == set(second)
    assert selection.without_second_sizes(cases, ["bytes_at_size"]) == cases
