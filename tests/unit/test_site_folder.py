"""Replacing a published site, with a kill before each step in turn."""

import itertools
import os
import signal
import sys

import pytest

from torchrl_bench.base.errors import BenchError
from torchrl_bench.site import folder

OLD = {"asv.js": "old", "graphs/a.json": "old", "graphs/b.json": "old", "dropped.js": "old"}
NEW = {"asv.js": "new", "graphs/a.json": "new", "graphs/c.json": "new", "added.js": "new"}
USERS = {"CNAME": "example.org", ".nojekyll": "", ".git/refs/main": "0"}
STEPS = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir", "ctypes.dlsym")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))


def write(site, files):
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)


def content(site):
    files = {str(f.relative_to(site)): f.read_text() for f in site.rglob("*") if f.is_file()}
    return {name: text for name, text in files.items() if not name.startswith(".partial")}


def publish(site):
    with folder.replacing(site) as new:
        write(new, NEW)


def killed(site, step):
    """Publishes in a child that dies before that step. False if it finished first."""
    if not (child := os.fork()):
        steps = itertools.count()

        def audit(event, _):
            if event in STEPS and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(audit)
            publish(site)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_step_leaves_the_old_site_or_the_new(tmp_path):
    left = []
    for step in itertools.count():
        site = tmp_path / str(step) / "html"
        write(site, OLD | USERS)
        if not killed(site, step):
            break
        left.append(content(site))
        publish(site)
        assert content(site) == NEW | USERS and not list(site.parent.rglob("*.partial"))
    assert [files for files, _ in itertools.groupby(left)] == [OLD | USERS, NEW | USERS]


@pytest.mark.parametrize("can_exchange", [True, False])
def test_the_folder_stays_the_one_that_a_server_holds_open(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        # An old C library has no such call. On NFS it fails, with the same effect.
        monkeypatch.setattr(folder.ctypes, "CDLL", lambda *_, **__: object())
    site = tmp_path / "html"
    write(site, OLD | USERS)
    inode = site.stat().st_ino
    publish(site)
    assert content(site) == NEW | USERS and site.stat().st_ino == inode
    assert not list(tmp_path.rglob("*.partial"))


def test_a_failure_keeps_the_old_site_and_other_folders_are_refused(tmp_path):
    write(tmp_path / "html", OLD)
    with pytest.raises(KeyboardInterrupt), folder.replacing(tmp_path / "html") as new:
        write(new, NEW)
        raise KeyboardInterrupt
    assert content(tmp_path / "html") == OLD
    with pytest.raises(BenchError, match="not an asv site"):
        publish(tmp_path)
