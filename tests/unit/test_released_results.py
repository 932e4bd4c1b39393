"""Results that each release wrote, in a real run on the toy, open whole."""

import json
import shutil
from dataclasses import replace

import pytest
from promises import DATA

from torchrl_bench.history import results_folder, showing
from torchrl_bench.history.stored import Series
from torchrl_bench.suite.catalog import Case, Judged

FOLDERS = {
    "bbcc21e": DATA / "wrote" / "results",
    "e0fc1f5": DATA.with_name("results-of-e0fc1f5"),
    "4c21823": DATA.with_name("results-of-4c21823"),
}


def leaves(value, place=""):
    if not isinstance(value, dict | list):
        yield place, value
        return
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(member, f"{place}/{key}")


@pytest.mark.parametrize("release", FOLDERS)
def test_every_field_survives_reading_and_saving(release):
    files = results_folder.read(FOLDERS[release])
    assert {file.path for file in files} == set(FOLDERS[release].glob("*/*-*.json"))
    paired = [file for file in files if "-paired-" in file.env_name]
    assert len(paired) == 3
    for file in paired:
        then, now = (dict(leaves(json.loads(t))) for t in (file.path.read_text(), file.as_text()))
        # The quartiles are computed again, and a later release may add fields.
        for place, value in then.items():
            is_float = isinstance(value, float)
            expected = pytest.approx(value, rel=2e-5, nan_ok=True) if is_float else value
            assert now[place] == expected, place


def test_a_history_that_starts_again_is_shown_until_it_is_measured_again(tmp_path):
    folder = shutil.copytree(FOLDERS["4c21823"], tmp_path / "results")
    file = results_folder.read(folder)[0]
    name, row = next(iter(file.rows.items()))
    then = Case(name, next(iter(row.points)), 0, (), row.version, "", 0, False, Judged.SAMPLED, 0)
    revised, edited = (replace(then, version=v) for v in (f"{row.version}+2", "edited+2"))
    shown = showing.as_stored(folder, [revised])[0]
    assert file.point(shown) and not file.point(showing.as_stored(folder, [edited])[0])
    row.version = revised.version
    file.write(file.path.parent)
    assert showing.as_stored(folder, [revised])[0].version == revised.version


def test_a_rewrite_that_an_earlier_release_was_killed_in_is_finished(tmp_path):
    folder = shutil.copytree(FOLDERS["4c21823"] / "4c21823", tmp_path / "machine")
    file = results_folder.read(FOLDERS["4c21823"])[0]
    file.content = "rewritten"
    file.write(folder / f".{file.env_name}.staged")
    assert Series(folder, file.env_name).files[file.commit].content == "rewritten"
