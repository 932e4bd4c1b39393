"""Files that a user names for output, and folders that are not the tool's."""

import os
import subprocess
import sys
import threading

import pytest
from conftest import Checkout

from torchrl_bench.base import limits, output, store
from torchrl_bench.base.errors import BenchError
from torchrl_bench.environments import prepare

WRITE = "import sys; from torchrl_bench.base import output; output.write(sys.argv[1], 'new')"


@pytest.mark.parametrize(
    "to", ["/dev/stdout >> all", "/dev/fd/3 3>> all", "/dev/stdout | cat >> all"]
)
def test_the_shell_decides_where_output_goes(tmp_path, to):
    (tmp_path / "all").write_text("old ")
    subprocess.run(
        ["sh", "-c", f'"$0" -c "$1" {to}', sys.executable, WRITE], cwd=tmp_path, check=True
    )
    assert (tmp_path / "all").read_text() == "old new"


def test_a_fifo_stays_one(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    output.clear(fifo)
    threading.Thread(target=output.write, args=(fifo, "new"), daemon=True).start()
    assert fifo.read_text() == "new" and fifo.is_fifo()


def test_a_file_keeps_its_mode_and_its_links(tmp_path):
    (file := tmp_path / "file").write_text("old")
    file.chmod(0o600)
    os.link(file, tmp_path / "twin")
    output.clear(file)
    assert not file.read_text()
    output.write(file, "new")
    assert (tmp_path / "twin").read_text() == "new"
    store.write(file, "newer")
    assert file.stat().st_mode & 0o777 == 0o600


def test_prepare_refuses_a_folder_with_the_users_own_wheels(tmp_path):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels" / "torch-2.14.0a0-py3-none-any.whl").touch()
    with pytest.raises(BenchError, match="folder of its own"):
        prepare.check_own(tmp_path)


@pytest.mark.parametrize("patterns", [["torchrl/a"], ["--no-cone", "/torchrl/a/"]])
def test_a_snapshot_of_a_sparse_checkout_has_the_files_that_are_left_out(tmp_path, patterns):
    repo = Checkout(tmp_path)
    for name in "torchrl/a/x.py", "torchrl/a/gone.py", "torchrl/b/y.py":
        repo.write(name, "old")
    repo.start([])
    repo.git("sparse-checkout", "set", *patterns)
    repo.write("torchrl/a/x.py", "new")
    (tmp_path / "torchrl/a/gone.py").unlink()
    changed = repo.git("diff", "--name-status", "HEAD", repo.snapshot()).split()
    assert changed == ["D", "torchrl/a/gone.py", "M", "torchrl/a/x.py"]


def test_another_system_is_told_at_once(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(BenchError, match="needs Linux"):
        limits.check_linux()
