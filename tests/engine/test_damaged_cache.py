"""A damaged cache repairs itself, and no commit is blamed."""

import shutil

import pytest
from conftest import change, gate

pytestmark = pytest.mark.toy_suite


def test_truncated_files_are_made_again(project, checkout, toy, tmp_path):
    cache = tmp_path / "cache"
    own = shutil.ignore_patterns("builds", "traces", "locks", "usage", ".*partial*")
    shutil.copytree(toy.folder / "cache", cache, symlinks=True, ignore=own)
    project.variables["TORCHRL_BENCH_CACHE"] = str(cache)
    change(checkout)
    gate(project, checkout, "HEAD~", "--quick", expect=0)
    for pattern in "traces/**/*", "builds/*/torchrl/**/*.pyc", "packages/**/*.py", "seals/builds/*":
        files = [file for file in cache.glob(pattern) if file.is_file()]
        assert files
        for file in files:
            file.write_bytes(file.read_bytes()[:20] or b"(")
        gate(project, checkout, "HEAD~", "--quick", expect=0)
