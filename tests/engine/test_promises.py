"""The exit codes and files of release bbcc21e, under its asv.conf.json. See tests/promises.py."""

import json
import shutil

import promises
import pytest
from conftest import figures
from promises import DATA, recorded

from torchrl_bench.history import results_folder

WROTE = DATA / "wrote"


@pytest.fixture
def repo(project):
    shutil.copy(DATA / "asv.conf.json", project.root)
    return promises.prepare(project)


def read(*parts):
    return json.loads(parts[0].joinpath(*parts[1:]).read_text())


def kinds(value, place=""):
    """The place and the JSON type of everything in a document that is not null."""
    if isinstance(value, dict):
        inner = [kinds(member, f"{place}.{key}") for key, member in value.items()]
        return {(f"{place}.{key}", "field") for key in value}.union(*inner)
    if isinstance(value, list):
        return {(place, "list")}.union(*(kinds(member, f"{place}[]") for member in value))
    return (
        set()
        if value is None
        else {(place, "float" if type(value) is int else type(value).__name__)}
    )


def without_new_fields(new, old):
    if isinstance(old, list):
        return [without_new_fields(*pair) for pair in zip(new, old, strict=True)]
    if not isinstance(old, dict):
        return new
    return {field: without_new_fields(new[field], old[field]) for field in old}


def stored(folder):
    """Every figure in a folder's result files, by commit and environment."""
    files = map(read, folder.rglob("????????-*.json"))
    return {(file["commit_hash"], file["env_name"]): figures(file) for file in files}


def test_commands_exit_as_they_did_and_reports_keep_their_fields(project, repo):
    # As CHANGELOG.md says: the whole profile has a switch, and a count follows the factor.
    project.variables["TORCHRL_BENCH_WHOLE_PROFILE"] = "1"
    count_within_factor = "gate base slower --quick --factor 50% --shard 1/2 --report gate-shards/1"
    assert promises.exit_codes(project) == recorded("exit-codes") | {count_within_factor: 0}
    files = [file.relative_to(WROTE) for file in WROTE.rglob("report.json")]
    assert len(files) == 6
    for file in files:
        then, now = read(WROTE, file), read(project.root, file)
        assert kinds(then) - kinds(now) == set(), file
        if then["factor"] == 1.5:
            for row in (row for row in then["cases"] if row["name"] == "extra.track_count"):
                row["verdict"] = "same"
            slower = any(row["verdict"] == "slower" for row in then["cases"])
            then["verdict"] = "fail" if slower else "pass"
        for field in "version", "verdict", "factor", "strict", "identical":
            assert now[field] == then[field], file
        for side in filter(then.get, ("base", "head")):
            assert now[side]["hash"] == then[side]["hash"], file
        verdicts = [{row["name"]: row["verdict"] for row in r["cases"]} for r in (then, now)]
        assert verdicts[0] == verdicts[1], file


def test_its_gate_shards_merge_into_the_report_that_it_made_of_them(project, repo):
    project.bench("merge", WROTE / "gate-shards", "--report", "whole", expect=1)
    then, now = read(WROTE, "reports/merged/report.json"), read(project.root, "whole/report.json")
    assert len(now["cases"]) == len(then["cases"]) == 3
    for old, new in zip(then["cases"], now["cases"], strict=True):
        assert without_new_fields(new, old) == old


def test_its_history_shard_merges_whole(project, repo):
    project.bench("merge", WROTE / "shards")
    assert stored(project.root / "results") == stored(WROTE / "shards") != {}


def test_its_results_open_whole_and_plain_asv_adds_to_them(project, repo):
    results = shutil.copytree(WROTE / "results", project.root / "results")
    before, opened = stored(results), list(results_folder.read(results))
    assert len(opened) == len(before) == 4
    for file in opened:
        values = [point.value for row in file.rows.values() for point in row.points.values()]
        assert values == list(before[file.commit, file.env_name].values())

    # One of those commits is broken.
    project.asv("run", "EXISTING", "--quick", TORCHRL_BENCH_MACHINE="upgraded", expect=2)
    added = stored(results).keys() - before.keys()
    assert {commit for commit, _ in added} <= {commit for commit, _ in before}
    assert added and all("paired" in name for _, name in added)
    assert stored(results / "release") == before

    project.asv("publish")
    index = read(project.root, "html/index.json")
    assert set(index["revision_to_hash"].values()) == {commit for commit, _ in before}
    graphs = map(read, project.root.glob("html/graphs/*/*/**/extra.track_count.json"))
    assert {value for graph in graphs for _, value in graph} - {None} == {5, 7}
