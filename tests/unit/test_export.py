"""CSV and pytest-benchmark's JSON, and the table of `time`."""

import csv
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from made_up import case

from torchrl_bench import cli
from torchrl_bench.gate import report
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts.tally import CaseResult, Count
from torchrl_bench.repo.commit import Commit
from torchrl_bench.stats.decision import Verdict
from torchrl_bench.suite.kinds import FUNCTION
from torchrl_bench.timing import report as timing
from torchrl_bench.timing.run import Measurement


def export(source, *options):
    return cli.main(["export", str(source), *map(str, options)])


@pytest.fixture
def folder(outcome, tmp_path):
    same, slower, broken = outcome.results
    samples = {Side.BASE: (0.9e-3, 1e-3, 1.1e-3), Side.HEAD: (1.1e-3, 1.2e-3, 1.6e-3)}
    counts = (Count("track_python_calls", "calls", 10, 12),)
    slower = replace(slower, head=1.2e-3, samples=samples, counts=counts)
    results = same, slower, replace(broken, note="Traceback\n\t@SUM(A1);=1+1")
    head = replace(outcome.head, name='=HYPERLINK("x")')
    report.write(replace(outcome, results=results, head=head), tmp_path)
    return tmp_path


def test_csv_has_both_sides_and_no_formula(folder):
    assert export(folder, "--csv", folder / "out.csv") == 0
    rows = list(csv.DictReader((folder / "out.csv").read_text().splitlines()))
    assert not any(cell[:1] in tuple("=+-@\t\r") for row in rows for cell in row.values())
    base, head = (row for row in rows if "time_slow" in row["case"])
    assert [base[key] for key in ("side", "value", "verdict")] == ["base", "0.001", ""]
    assert [head[key] for key in ("value", "low", "high", "ratio")] == [
        "0.0012",
        "0.0011",
        "0.0016",
        "1.2",
    ]
    assert head["name"] == """'=HYPERLINK("x")"""
    assert [row["value"] for row in rows if "python_calls" in row["case"]] == ["10.0", "12.0"]
    assert (rows[-1]["value"], rows[-1]["note"]) == ("", "'@SUM(A1);=1+1")


def test_each_timing_of_a_file_keeps_its_own_peak(outcome, tmp_path):
    peaks = {"a": 1e6, "b": 2e6}
    results = [
        CaseResult(case(name), Verdict.SAME, base=1, head=1, counts=(count,))
        for name, peak in peaks.items()
        for count in [Count("peak_memory", "bytes", peak, peak)]
    ]
    report.write(replace(outcome, results=tuple(results)), tmp_path)
    assert export(tmp_path, "--benchmark-json", tmp_path / "out.json") == 0
    found = json.loads((tmp_path / "out.json").read_text())["benchmarks"]
    assert [one["extra_info"]["peak_memory"] for one in found] == list(peaks.values())
    assert export(tmp_path, "-b", "time_a", "-b", "tme_b", "--csv", tmp_path / "out.csv") == 2


def test_pytest_benchmark_reads_the_json(folder):
    for side in Side:
        assert export(folder, "--side", side, "--benchmark-json", folder / f"{side}.json") == 0
    _, slow = json.loads((folder / "head.json").read_text())["benchmarks"]
    # What github-action-benchmark reads, beside `fullname`.
    read = [slow["stats"][key] for key in ("ops", "mean", "stddev", "rounds")]
    assert read == pytest.approx([1 / 1.3e-3, 1.3e-3, 2.6458e-4, 3], rel=1e-4)
    assert slow["extra_info"]["track_python_calls"] == 12 and "time_slow" in slow["fullname"]
    command = [sys.executable, "-m", "pytest_benchmark", "compare", "base.json", "head.json"]
    subprocess.run([*command, "--csv=read.csv"], cwd=folder, check=True, capture_output=True)
    rows = csv.DictReader((folder / "read.csv").read_text().splitlines())
    assert sorted(float(row["median"]) for row in rows) == [1e-5, 1e-5, 1e-3, 1.2e-3]


def test_a_figure_without_a_verdict_is_exported(outcome, tmp_path):
    reward = replace(case(""), benchmark="mine.track_reward", unit="points", kind=FUNCTION)
    result = CaseResult(reward, Verdict.SKIPPED, counts=(Count("track_reward", "points", 1, 2),))
    report.write(replace(outcome, results=(result,)), tmp_path)
    assert export(tmp_path, "--csv", tmp_path / "out.csv") == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["case"], float(row["value"])) for row in rows] == [
        ("mine.track_reward", 1),
        ("mine.track_reward", 2),
    ]


def test_an_export_without_figures_is_an_error(folder, capfd):
    assert export(folder, "-b", "time_broken", "--csv", folder / "out.csv") == 2
    assert export(folder) == 2 and not (folder / "out.csv").exists()
    assert "holds no figure" in capfd.readouterr().err


def test_time_sets_eager_beside_compiled_and_cpu_beside_cuda():
    found = [
        Measurement(case("compiled", "'fwd'", "'default'", "'cpu'"), (1e-3, 1e-3, 2e-3)),
        Measurement(case("eager", "'fwd'", "'cpu'"), (3e-3, 4e-3, 5e-3), 2.5e-3),
        Measurement(case("eager", "'fwd'", "'cuda'"), skip="no GPU"),
    ]
    axes = {"compiled": ["pass", "mode", "device"], "eager": ["pass", "device"]}
    axes = {f"family.Class.time_{name}": names for name, names in axes.items()}
    lines = timing.lines(Commit("main", "a" * 40, "Subject"), found, axes)
    assert [" ".join(line.split()) for line in lines[3:8]] == [
        "family.Class('fwd')",
        "eager cpu eager cuda compiled cpu",
        "time 4 ms skipped 1 ms",
        "range (processes) 3 ms to 5 ms (3) 1 ms to 2 ms (3)",
        "on a quiet machine 2.5 ms",
    ]
    assert lines[-1] == "no GPU"
