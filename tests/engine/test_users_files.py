"""Whatever a user's code writes, their files stay as they were, and each run starts the same."""

import os
import shutil
import stat

import pytest
from fake_packages import write
from own_suites import measuring

from torchrl_bench.base import paths

FILES = {"model.pt": "mine", "runs/old/log.txt": "mine", "a/b/c/deep.txt": "mine", "gone": "mine"}
WRITES = """
import os, shutil, subprocess
from pathlib import Path
def work(here):
    files = [here / name for name in ("model.pt", "runs/old/log.txt", "a/b/c/deep.txt", "gone")]
    assert [file.read_text() for file in files] == ["mine"] * 4 and not (here / "a/new").exists()
    assert (here / "linked/data").read_text() == "mine"
    files[0].write_text("theirs")
    shutil.rmtree(here / "runs")
    (here / "runs").mkdir()
    subprocess.run("echo more >> a/b/c/deep.txt; chmod 0 model.pt", shell=True, cwd=here)
    (here / "gone").rename(here / "a/new")
    try: (here / "linked/data").write_text("theirs")
    except PermissionError: pass
"""
KINDS = {
    "script": ({"script": "mine.py"}, "work(Path())"),
    "by its own path": ({"script": "mine.py"}, "work(Path(__file__).parent)"),
    "pytest": ({"suite": "mine.py"}, "def test_it(benchmark): work(Path()); benchmark(int)"),
    "pytest, at import": (
        {"suite": "mine.py"},
        "work(Path())\ndef test_it(benchmark): benchmark(int)",
    ),
    "asv, at import": (
        {"suite": "mine.py"},
        "work(Path(__file__).parent)\ndef track_it(): return 1",
    ),
    "asv": ({"suite": "mine.py"}, "def track_it(): work(Path(__file__).parent); return 1"),
}
WITHOUT_NAMESPACES = "\ndef has_overlays(*_): return False\n"


def state(folder):
    files = (file for file in folder.rglob("*") if ".git" not in file.parts)
    return {f: (stat.S_IMODE(f.stat().st_mode), f.is_file() and f.read_bytes()) for f in files}


@pytest.fixture(params=["overlay", "copy"])
def either_way(request, tmp_path, monkeypatch):
    """As on a usual machine, and as in a default Docker container."""
    if request.param == "copy":
        worker = shutil.copytree(paths.WORKER, tmp_path / "tool" / "torchrl_bench" / "worker")
        shutil.copy(paths.PACKAGE / "__init__.py", worker.parent)
        with (worker / "isolation" / "__init__.py").open("a") as file:
            file.write(WITHOUT_NAMESPACES)
        monkeypatch.setattr(paths, "WORKER", worker)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_changes_nothing_and_sees_no_earlier_run(clone, tmp_path, kind, either_way):
    chosen, code = KINDS[kind]
    write(clone.path, FILES | {"mine.py": WRITES + code})
    write(tmp_path, {"elsewhere/data": "mine"})
    (clone.path / "linked").symlink_to(tmp_path / "elsewhere")
    before = state(clone.path) | state(tmp_path / "elsewhere")
    with measuring(clone, **chosen) as (cases, take):
        assert not any("importable" in name for name in cases)
        for _ in range(2):
            found = take(next(iter(cases)))
            assert found.ratio and not found.errors
    assert state(clone.path) | state(tmp_path / "elsewhere") == before


CACHES = """
import os
from pathlib import Path
DATA = Path(__file__).parent / "data"
class Cached:
    def setup_cache(self): os.mkdir("made"), DATA.write_text("12")
    def track_it(self): return int(DATA.read_text())
"""


def test_every_process_has_what_setup_cache_wrote_beside_the_benchmark(clone, either_way):
    write(clone.path, {"mine.py": CACHES, "data": "3"})
    with measuring(clone, suite="mine.py") as (cases, take):
        for _ in range(2):
            assert list(take(next(iter(cases))).values.values()) == [12, 12]


def test_a_large_data_set_is_read_in_place(clone, either_way):
    with (clone.path / "data.bin").open("wb") as file:
        file.truncate(50 << 30)
    clone.write("mine.py", "assert open('data.bin', 'rb').read(1) == bytes(1)")
    with measuring(clone, script="mine.py") as (_, take):
        assert not take("mine.py").errors
    os.truncate(clone.path / "data.bin", 0)


def test_what_lies_above_the_start_is_read_and_not_changed(clone, either_way, monkeypatch):
    code = """
assert open("../model.pt").read() == "mine"
try: open("../model.pt", "w")
except PermissionError: pass
"""
    write(clone.path, {"scripts/mine.py": code, "model.pt": "mine"})
    monkeypatch.chdir("scripts")
    with measuring(clone, script="mine.py") as (_, take):
        assert not take("mine.py").errors
    assert (clone.path / "model.pt").read_text() == "mine"
