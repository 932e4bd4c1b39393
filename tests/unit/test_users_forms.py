"""Figures below zero, generated benchmarks, points of a grid, and several GPUs."""

import itertools
import sys
from types import SimpleNamespace

import pytest
from fake_packages import write

from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.project import suite_files
from torchrl_bench.worker.instruments import leaks, surroundings
from torchrl_bench.worker.kinds import points
from torchrl_bench.worker.support import gpus, storages


@pytest.mark.parametrize("floor", [0, 0.01])
def test_a_rise_is_a_rise_on_either_side_of_zero(floor):
    for low, high in itertools.combinations([-0.4, -0.1, 0, 0.1, 0.5], 2):
        rise, fall = (
            Pair(dict(zip(Side, values, strict=True)), floor=floor).log_ratio
            for values in ((low, high), (high, low))
        )
        assert rise > 1 and fall == pytest.approx(-rise)


def test_generated_benchmarks_are_imported_and_each_other_file_is_named(tmp_path, caplog):
    wanted = {
        "assigned.py": "from tools import make\ntime_small = make(1)",
        "base.py": "class Base:\n    def time_it(self): pass",
        "inherited.py": "import base\nclass Large(base.Base): pass",
        "looped.py": "for size in 1, 2: setattr(THIS, f'time_{size}', lambda: 0)",
        "renamed.py": "def work(): pass\nwork.benchmark_name = 'group.track_work'",
    }
    others = {"tools.py": "def make(size): pass", "train.py": "time_start = now()\ntrain()"}
    write(tmp_path, wanted | others)
    assert [file.name for file in suite_files.find(tmp_path).files] == list(wanted)
    assert "benchmark: train.py." in caplog.text
    assert suite_files.find(tmp_path / "assigned.py").files == [tmp_path / "assigned.py"]


def test_a_point_is_found_by_its_value_and_else_by_its_name():
    class Model:
        def __init__(self, *keys):
            self.keys = dict.fromkeys(keys)

    here = [points.point("model0", Model("c")), points.point("model1", Model("b", "a"))]
    assert points.position(points.point("model0", Model("a", "b")), here) == 1
    assert points.position(points.point("model1", Model("changed")), here) == 1
    assert points.position(points.point("model2", Model("new")), here) is None


def test_memory_that_several_spans_cover_counts_once():
    spans = [("cpu", 100, 50), ("cpu", 110, 10), ("cpu", 140, 20), ("cuda", 100, 5)]
    assert storages.total(spans * 2) == 65


def test_each_gpu_in_use_is_waited_for_and_read_and_no_other_is_started(monkeypatch):
    """A stand-in has three GPUs. The call begins to use the last."""
    held, waited = {1: 10**9}, []
    cuda = SimpleNamespace(is_initialized=lambda: True, device_count=lambda: 3)
    cuda.synchronize, cuda.memory_allocated = waited.append, lambda index: held.get(index, 0)
    cuda.max_memory_allocated = lambda index: 2 * held.get(index, 0)
    native = SimpleNamespace(_cuda_hasPrimaryContext=held.__contains__)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, _C=native))
    before = leaks.levels()[0]
    surroundings.synchronised(lambda: held.update({2: 10**9}))()
    assert waited == [1, 1, 2] and gpus.most_held() == 4e9
    assert leaks.levels()[0] - before == pytest.approx(1e9, rel=0.01)
