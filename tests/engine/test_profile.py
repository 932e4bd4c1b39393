"""`profile`, the ranking of variants, and causes inside workers."""

import json
import os
import re
from pathlib import Path

import pytest
from conftest import gate

ELSEWHERE = """
import multiprocessing, threading
from torchrl.work import spin, step
def on_thread(): spin(0.05)
def in_worker(): spin(0.1)
def main():
    kept = bytearray(5_000_000)
    worker = multiprocessing.get_context("{}").Process(target=in_worker)
    others = worker, threading.Thread(target=on_thread)
    for other in others: other.start()
    for other in others: other.join()
if __name__ == "__main__": main()
"""


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_profile_holds_threads_workers_and_memory(clone, project, page, start):
    clone.write("train.py", ELSEWHERE.format(start))
    output = project.bench("profile", "--repo", clone.path, "--script", clone.path / "train.py")
    assert re.search(r"spin +torchrl/work.py:3", output) and re.search("5 MB .* kept =", output)
    folder = project.root / "torchrl-bench-profile"
    trace = json.loads((folder / "speedscope.json").read_text())
    names = [frame["name"] for frame in trace["shared"]["frames"]]
    for function, seconds in ("on_thread", 0.05), ("in_worker", 0.1):
        samples = (
            s for p in trace["profiles"] for s in zip(p["samples"], p["weights"], strict=True)
        )
        found = sum(weight for stack, weight in samples if names.index(function) in stack)
        assert found == pytest.approx(seconds, rel=0.5)
    page.goto((folder / "flame.html").as_uri())
    assert "in_worker" in page.inner_text(".flame")


EXPRESSIONS = """
ITEMS = [*range(300_000)]
def first(value): return value
def search(): return -1 in ITEMS
def time_it():
    found = -1 in ITEMS
    first(found)
    abs(found)
    search()
"""


def test_an_expression_keeps_its_time_from_the_calls_after_it(clone, project):
    """Nothing else takes time here, so no load on the machine can change the rows."""
    clone.write("mine.py", EXPRESSIONS)
    output = project.bench("profile", "--repo", clone.path, "--suite", clone.path / "mine.py")
    lines = output.partition("\nLines:\n")[2].splitlines()[:2]
    assert [line.endswith("-1 in ITEMS") for line in lines] == [True, True], output


POOL = """
import multiprocessing
from torchrl.work import step
def work():
    for _ in range(5): step()
POOLS = []
def setup():
    if not POOLS: POOLS.append(multiprocessing.get_context("fork").Pool(1))
def time_it(): POOLS[0].apply(work)
def track_cost(): return step()
track_cost.unit = "ms"
"""


def test_the_gate_names_a_cause_inside_a_worker_and_never_its_own_code(clone, project):
    clone.write("mine.py", POOL)
    _, rows = gate(project, clone, "HEAD~", "--suite", clone.path / "mine.py", "--quick", expect=1)
    first = rows["mine.time_it"]["causes"]["functions"][0]
    assert (
        first["name"] == "step, in a worker" and rows["mine.time_it"]["outputs"] == "not compared"
    )
    assert [cause["name"] for cause in rows["mine.track_cost"]["causes"]["functions"]] == ["step"]


FIRST_CALL = """
from torchrl.work import spin, step
def _bootstrap(cache):
    if not cache:
        for _ in range(20): cache.append(step())
def test_it(benchmark): benchmark.pedantic(_bootstrap, args=([],))
"""


def test_a_call_that_counts_only_once_is_profiled_only_then(clone, project):
    clone.write("test_mine.py", FIRST_CALL)
    suite = "--suite", clone.path / "test_mine.py"
    _, rows = gate(project, clone, "HEAD~", *suite, "--quick", expect=1)
    first = next(iter(rows.values()))["causes"]["functions"][0]
    assert first["name"] == "step" and first["seconds"] == pytest.approx(0.04, rel=0.5)
    output = project.bench("profile", "--repo", clone.path, *suite)
    assert re.search(r"samples of 1\n +\d\d.* ms", output)
    assert "_bootstrap" in (project.root / "torchrl-bench-profile" / "flame.html").read_text()


RIVALS = """
from torchrl.work import spin
class Draw:
    params = [3, 1, 2]
    throughput = "frames", lambda size: 10 * size
    def time_it(self, size): spin(size / 1000)
"""


def test_variants_are_ranked_by_their_pairs(clone, project):
    clone.write("mine.py", RIVALS)
    own = "--repo", clone.path, "--suite", clone.path / "mine.py"
    output = project.bench("time", "--quick", *own).partition("fastest first")[2]
    rows = re.findall(r"time_it\((\d)\) .* ms +([\d.]+).* ([\d,]+) frames/s", output)
    assert [size for size, *_ in rows] == ["1", "2", "3"]
    for size, ratio, frames in rows:
        assert float(ratio) == pytest.approx(int(size), rel=0.1)
        assert int(frames.replace(",", "")) == pytest.approx(10_000, rel=0.15)
    ranking = project.bench("profile", *own)
    assert "mine, 3 cases: torchrl" in ranking
    assert re.search(r"(9\d|100)\.\d% +spin +torchrl/work.py", ranking)
    assert "spin" in (project.root / "torchrl-bench-profile" / "ranking.txt").read_text()


def test_with_gives_a_commit_other_packages(clone, project):
    clone.write("mine.py", "def time_it(): pass")
    own = "--quick", "--repo", clone.path, "--suite", clone.path / "mine.py"
    assert "tensordict 0.14.3" in project.bench("time", *own, "--with", "tensordict==0.14.3")
    assert "--with 'a b'" in project.bench("run", *own, "--with", "a b", expect=2)


def test_a_long_script_is_spared_the_slowest_observer(clone, project):
    source = "import os, time\nopen(os.environ['JOURNAL'], 'a').write('.')\ntime.sleep(5)\n"
    clone.write("train.py", source)
    project.bench("profile", "--repo", clone.path, "--script", clone.path / "train.py")
    assert Path(os.environ["JOURNAL"]).read_text() == ".."
