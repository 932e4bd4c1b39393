"""The choices behind installing a commit."""

import pytest
from packaging.specifiers import SpecifierSet

from torchrl_bench.base import paths, store
from torchrl_bench.base.errors import BenchError
from torchrl_bench.environments import native, own_tensordict, packages


def test_a_failed_fill_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path))

    def fill(folder):
        (folder / "half").touch()
        assert not paths.cache("kind", "name").exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.folder("kind", "name", fill)
    assert not list(paths.cache("kind").iterdir())


@pytest.mark.parametrize(("torch_cuda", "found"), [("13.2", "13.0"), ("12.8", None), ("", None)])
def test_a_cuda_toolkit_must_match_torch(tmp_path, monkeypatch, torch_cuda, found):
    nvcc = tmp_path / "bin" / "nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert native.matching_toolkit(torch_cuda) == found


@pytest.mark.parametrize(
    ("allowed", "pin"),
    [(">=0.12,<0.13", "0.12.4"), (">=0.14.2", "0.14.3"), ("", "0.15.7"), (">=99", None)],
)
def test_tensordict_is_pinned_by_declared_range(allowed, pin):
    assert packages.pinned_version("tensordict", SpecifierSet(allowed)) == pin


def test_an_unknown_tensordict_is_refused():
    with pytest.raises(BenchError, match="not a version, an existing path, a git URL"):
        own_tensordict.parse("~/no/such/folder")
