"""Files that a user names for output, and folders that are not the tool's."""

import os
import resource
import subprocess
import sys
import tempfile
import threading

import pytest
from conftest import Checkout

from torchrl_bench.base import output, scratch, store
from torchrl_bench.base.errors import BenchError, explain
from torchrl_bench.environments import prepare

WRITE = "import sys; from torchrl_bench.base import output; output.write(sys.argv[1], 'new')"
KILLED = """
import os
from torchrl_bench.base import scratch
with scratch.folder() as folder:
    (folder / "tree").mkdir()
    os.kill(os.getpid(), 9)
"""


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


@pytest.mark.parametrize("kind", ["absent", "plain", "hard link", "larger than the limit"])
def test_output_that_does_not_fit_leaves_the_file_as_it_was(tmp_path, kind):
    file, old = tmp_path / "figures.csv", "old" * (3000 if "larger" in kind else 1)
    if kind != "absent":
        file.write_text(old)
    if kind not in ("absent", "plain"):
        os.link(file, tmp_path / "twin")
    before, limit = set(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError) as raised:
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limit[1]))
        try:
            output.write(file, "new" * 2000)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert f"{file} would exceed" in explain(raised.value)
    assert set(tmp_path.iterdir()) == before and (kind == "absent" or file.read_text() == old)


def test_the_next_command_removes_the_temporary_folder_of_a_killed_one(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path / "tmp"))
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    (users := temporary / "trb-scratch-mine").mkdir(parents=True)
    with scratch.folder() as in_use:
        subprocess.run([sys.executable, "-c", KILLED])
        assert len(list(temporary.glob("*/tree"))) == 1
        with store.measuring():
            assert not list(temporary.glob("*/tree")) and in_use.is_dir()
    assert list(temporary.iterdir()) == [users]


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
