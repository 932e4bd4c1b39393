"""Result files as they are stored, edited, copied and damaged."""

import json
import math
import shutil

import pytest
from asv import results as asv_results
from asv.runner import BenchmarkResult

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.history import results_folder
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.stored import LABEL
from torchrl_bench.plugin import stored as plugin_stored
from torchrl_bench.suite.catalog import Case

COMMIT = "a" * 40
TIME, TRACK = "m.C.time_it", "m.C.track_it"


def case(benchmark, value):
    return Case(benchmark, (value,), 0, (), "1", "seconds", 1, False)


@pytest.fixture
def file(tmp_path):
    stored = ResultFile(COMMIT, "env", 1000, {"machine": "m", "python": "3.11"}, {})
    for benchmark in TIME, TRACK:
        stored.set(case(benchmark, "1"), Point(0.5, 0.4, 0.6, 6))
        stored.set(case(benchmark, "2"), Point(338063361))
    stored.write(tmp_path / "m")
    (tmp_path / "m" / "machine.json").write_text('{"machine": "m", "version": 1}')
    entry = {"name": TRACK, "unit": "seconds", "params": [["1", "2"]], "param_names": ["n"]}
    (tmp_path / "benchmarks.json").write_text(json.dumps({TRACK: entry, "version": 2}))
    return tmp_path / "m" / "aaaaaaaa-env.json"


def edit(file, place, value):
    """Ellipsis deletes."""
    data = inner = json.loads(file.read_text())
    for key in place[:-1]:
        inner = inner[key]
    if value is ...:
        del inner[place[-1]]
    else:
        inner[place[-1]] = value
    file.write_text(json.dumps(data))


def test_the_committed_results_open_whole():
    folder = paths.PROJECT / "results"
    ours = {(f.params["machine"], f.commit, f.env_name): f for f in results_folder.read(folder)}
    assert len(ours) == len(list(folder.glob("*/*-*.json"))) > 0
    for theirs in asv_results.iter_results(folder):
        rows = ours[theirs.params["machine"], theirs.commit_hash, theirs.env_name].rows
        assert rows.keys() == theirs.get_all_result_keys()
        for name, row in rows.items():
            values = theirs.get_result_value(name, theirs.get_result_params(name))
            kept = [value for value in values if value is None or not math.isnan(value)]
            assert [point.value for point in row.points.values()] == kept


def test_what_plain_asv_writes_opens_whole(tmp_path):
    params = {"machine": "m", "python": "3.11", "num_cpu": 4, "mujoco": None}
    theirs = asv_results.Results(params, {"mujoco": None}, "v1.0", 1000, "3.11", "e" * 130, {})
    for name, value, samples, number in [
        ("time_one_sample", 0.5, [0.5], 1),
        ("time_failed", None, None, None),
        ("track_negative", -3, None, None),
        ("track_flag", True, None, None),
    ]:
        result = BenchmarkResult([value], [samples], [number], 0, "", b"profile")
        benchmark = {"name": name, "params": [], "version": "1"}
        theirs.add_result(benchmark, result, record_samples=True)
    theirs.save(tmp_path)
    (file,) = tmp_path.glob("m/*")
    rows = ResultFile.read(file).rows
    assert [row.points[()].value for row in rows.values()] == [0.5, None, -3, True]


def test_removing_a_benchmark_removes_its_marks_as_absent_and_no_others(tmp_path):
    paired = ResultFile(COMMIT, "env", 1000, {"machine": "m", "python": "3.11", **LABEL}, {})
    for benchmark in TIME, TRACK:
        paired.set_absent(case(benchmark, "1"))
    paired.set(case(TIME, "2"), Point(0.5))
    paired.write(tmp_path / "m")
    results = asv_results.Results.load(str(path := tmp_path / "m" / paired.name))
    results.remove_result(TIME)
    plugin_stored._save(results, str(tmp_path))
    assert list(ResultFile.read(path).absent) == [case(TRACK, "1").name]


def test_a_byte_order_mark_is_ignored_and_counts_stay_exact(file):
    before = file.read_text()
    file.write_text(before, encoding="utf-8-sig")
    ResultFile.read(file).write(file.parent)
    assert file.read_text() == before and "338063361" in before


def test_an_infinite_figure_is_stored_as_a_failure(file):
    stored = ResultFile.read(file)
    stored.set(case(TRACK, "1"), Point(math.inf))
    stored.write(file.parent)
    assert ResultFile.read(file).point(case(TRACK, "1")).value is None


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["python"], ..., "at python: Field required"),
        (["params", "python"], ..., 'at params: "python" is missing'),
        (["params", "machine"], "other", "of another machine"),
        (["params", "cpu"], [], "at params/cpu: it should be a string"),
        (["version"], 1, "at version"),
        (["date"], "yesterday", "at date"),
        (["commit_hash"], "b" * 40, "belong in bbbbbbbb-env.json"),
        (["results", TIME, 0, 1], -1, f"result 1 of {TIME} is -1"),
        (["results", TRACK, 0, 1], -1, f"a negative time for {TRACK}"),
        (["results", TRACK, 0, 0], math.inf, f"result 0 of {TRACK} is inf"),
        (["results", TIME, 0, 1], "0.5", f"at results/{TIME}/result/1: .* valid number"),
        (["results", TIME, 0, 1], ..., f"at results/{TIME}: result has 1 entries for 2 cases"),
        (["results", TIME, 5, 1], ..., "stats_ci_99_a has 1 entries"),
        (["results", TIME], [[1, 2]], f"at results/{TIME}/params: Field required"),
        (["result_columns", 4], "seconds", f"at results/{TIME}/seconds"),
        (["result_columns"], ["result"], "does not fit result_columns"),
    ],
)
def test_a_damaged_result_names_the_file_and_the_place(file, place, value, message):
    edit(file, place, value)
    with pytest.raises(BenchError, match=f"{file.name}.*{message}"):
        results_folder.check(file.parents[1])


@pytest.mark.parametrize("name", ["aaaaaaaa-env (1).json", "backup.json"])
def test_a_copy_of_a_file_is_refused(file, name):
    shutil.copy(file, file.with_name(name))
    with pytest.raises(BenchError, match="Remove it if it is a copy") as error:
        results_folder.check(file.parents[1])
    assert name in str(error.value)


@pytest.mark.parametrize("name", ["m copy", "old/m"])
def test_a_copy_of_a_folder_is_refused(file, tmp_path, name):
    shutil.copytree(file.parent, tmp_path / name)
    with pytest.raises(BenchError, match="hold the same results"):
        results_folder.check(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m/machine.json", None, "is missing"),
        ("m/machine.json", b'{"version": 1}', "at machine: Field required"),
        ("m/machine.json", b'{\n"machine": "m",\n}', "line 3"),
        ("m/machine.json", "{}".encode("utf-16"), "not UTF-8"),
        ("benchmarks.json", b'{"version": 2}', "lists no benchmark"),
        ("benchmarks.json", b'{"version": 2, "a": {"name": "a"}}', "at a/params"),
    ],
)
def test_the_other_files_are_checked_too(file, tmp_path, name, content, message):
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BenchError, match=f"{name}.*{message}"):
        results_folder.check(tmp_path)
