"""`merge` on shards that have lost cases or rows."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from torchrl_bench.base.errors import BenchError
from torchrl_bench.base.sharding import Shard
from torchrl_bench.gate import report
from torchrl_bench.gate import shards as gate_shards
from torchrl_bench.gate.outcome import ChangedLines, Outcome
from torchrl_bench.history import shards
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.result_schema import Observation
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.repo.commit import Commit
from torchrl_bench.repo.edits import Unmeasured
from torchrl_bench.stats.decision import Verdict
from torchrl_bench.suite.catalog import Case

CASES = [Case(f"m.time_{name}", (), 0, ("gate",), "1", "seconds", 1, False) for name in "abc"]
COMMIT = "a" * 40


def change(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


@pytest.fixture
def reports(tmp_path):
    """The third shard was given no case."""
    commit = Commit("main", COMMIT, "Subject")
    for index, cases in enumerate([CASES[:1], CASES[1:], []], start=1):
        results = tuple(CaseResult(case, Verdict.SAME) for case in cases)
        shard = Shard(index, 3, "plan", len(cases))
        report.write(Outcome(1.05, commit, commit, results, shard=shard), tmp_path / str(index))
    return sorted(tmp_path.rglob("report.json"))


@pytest.mark.parametrize("kept", [0, 1])
def test_a_gate_s_shard_must_have_all_its_cases(reports, kept):
    assert len(gate_shards.merge(reports).results) == 3
    change(reports[1], cases=json.loads(reports[1].read_text())["cases"][:kept])
    with pytest.raises(BenchError, match=f"2/report.json is incomplete: it has {kept} of its 2"):
        gate_shards.merge(reports)


def test_lines_that_the_first_shard_s_tests_compare_are_not_unmeasured():
    commit, test = Commit("main", COMMIT, "Subject"), CaseResult(CASES[0], Verdict.SAME)
    first, second = (Outcome(1.05, commit, commit, shard=Shard(n, 2, "plan", 0)) for n in (1, 2))
    first = replace(first, tests=(test,), lines=ChangedLines(2, by_tests=2))
    second = replace(second, unmeasured=(Unmeasured("a.py", "f", (1, 2)),), lines=ChangedLines(2))
    merged = gate_shards.merge_outcomes([(Path("1"), first), (Path("2"), second)])
    assert (merged.unmeasured, merged.lines.by_tests) == ((), 2)


@pytest.fixture
def manifest(tmp_path):
    file = ResultFile(COMMIT, "env", 1000, {"machine": "m", "python": "3.11"}, {})
    file.set(CASES[0], Point(1.0))
    file.set(CASES[1], Point(None))
    file.write(tmp_path / "shard")
    versions = {case.name: case.version for case in CASES}
    written = shards.Manifest(Shard(1, 1), None, "m", "{}", "env", versions, [COMMIT])
    replace(written, finished=True, covered={COMMIT: 2}).write(tmp_path / "shard")
    return tmp_path / "shard" / shards.MANIFEST


def merge(manifest):
    return shards.merge(shards.read_all([manifest]), manifest.parents[1] / "results", CASES)


def test_a_case_that_the_machine_skipped_leaves_a_shard_complete(manifest):
    series, incomplete = merge(manifest)
    assert not incomplete and series.files[COMMIT].point(CASES[0]).value == 1


def test_the_shards_of_one_run_get_one_vote_on_the_absolute_times(manifest):
    file = ResultFile.read(manifest.with_name("aaaaaaaa-env.json"))
    for began in 1, 2, 3:
        file.observations(CASES[0]).append(Observation(at=began, seconds=4, stored=1, error=0))
    file.write(manifest.parent)
    assert merge(manifest)[0].shown[COMMIT].point(CASES[0]).value == 1


def test_a_history_s_shard_must_have_all_its_rows(manifest, tmp_path):
    change(manifest.with_name("aaaaaaaa-env.json"), results={})
    with pytest.raises(BenchError, match="is incomplete: aaaaaaaa has 0 of its 2"):
        merge(manifest)
    assert not (tmp_path / "results").exists()
    change(manifest, covered={})
    assert merge(manifest)[1] == 1, "an older manifest has no counts"


def test_shards_of_different_torch_builds_are_not_joined(manifest):
    change(manifest.with_name("aaaaaaaa-env.json"), requirements={"torch": "2.13.0+cpu"})
    merge(manifest)
    change(manifest.with_name("aaaaaaaa-env.json"), requirements={"torch": "2.13.0+cu130"})
    with pytest.raises(BenchError, match=r"measured with torch 2\.13\.0\+cpu"):
        merge(manifest)


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"cases": {}}, "at cases"), ({"shard": {"index": 2, "count": 1}}, "no shard 2/1")],
)
def test_a_damaged_manifest_is_named(manifest, fields, message):
    change(manifest, **fields)
    with pytest.raises(BenchError, match=f"shard.json is damaged.*{message}"):
        merge(manifest)


def test_a_file_given_twice_is_a_duplicate(reports, manifest):
    with pytest.raises(BenchError, match="1/3 has a duplicate"):
        gate_shards.merge([*reports, reports[0]])
    with pytest.raises(BenchError, match="1/1 has a duplicate"):
        shards.read_all([manifest, manifest])
