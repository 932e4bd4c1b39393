"""Replacing a published site, with a kill before each step in turn."""

import itertools
import json
import os
import signal
import sys

import pytest

from torchrl_bench.base.errors import BenchError
from torchrl_bench.site import folder

OLD = {"asv.js": "old", "graphs/a.json": "old", "graphs/old/b.json": "old", "dropped.js": "old"}
NEW = {"asv.js": "new", "graphs/a.json": "new", "graphs/c.json": "new", "added.js": "new"}
USERS = {"CNAME": "example.org", ".nojekyll": "", ".git/refs/main": "0", "README.md": "mine"}
USERS |= {"robots.txt": "mine", "notes/a.md": "mine", "graphs/old/mine.png": "mine"}
TOOLS_OWN = (".partial", f".{folder.LIST}", folder.LIST)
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
    return {name: text for name, text in files.items() if not name.startswith(TOOLS_OWN)}


def publish(site, files=NEW):
    with folder.replacing(site) as new:
        write(new, files)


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
        publish(site, OLD)
        write(site, USERS)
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
    publish(site, OLD)
    write(site, USERS)
    inode = site.stat().st_ino
    publish(site)
    assert content(site) == NEW | USERS and site.stat().st_ino == inode
    assert not list(tmp_path.rglob("*.partial"))


def test_a_failure_keeps_the_old_site_and_other_folders_are_refused(tmp_path):
    publish(tmp_path / "html", OLD)
    with pytest.raises(KeyboardInterrupt), folder.replacing(tmp_path / "html") as new:
        write(new, NEW)
        raise KeyboardInterrupt
    assert content(tmp_path / "html") == OLD
    with pytest.raises(BenchError, match="not an asv site"):
        publish(tmp_path)


def test_a_name_of_the_users_is_never_taken_and_their_empty_folder_stays(tmp_path):
    publish(site := tmp_path / "html", OLD)
    (site / "graphs" / "mine").mkdir()
    write(site, {"added.js": "mine"})
    with pytest.raises(BenchError, match=r"has not written: .*added\.js"):
        publish(site)
    assert content(site) == OLD | {"added.js": "mine"}
    (site / "added.js").unlink()
    publish(site, {"asv.js": "new"})
    assert (site / "graphs" / "mine").is_dir() and not (site / "graphs" / "old").exists()


def test_the_list_reaches_nothing_outside_the_site(tmp_path):
    publish(site := tmp_path / "html", OLD)
    write(tmp_path, {"beside/file": "mine"})
    (site / "link").symlink_to(tmp_path / "beside")
    names = [*OLD, "../beside/file", "link/file", str(tmp_path / "beside/file")]
    (site / folder.LIST).write_text(json.dumps(names))
    publish(site)
    assert (site / "link" / "file").read_text() == "mine"


@pytest.mark.parametrize("is_first_release", [True, False])
def test_a_site_of_an_earlier_release_loses_only_what_that_generated(tmp_path, is_first_release):
    index = {"benchmarks": {"a.time_x": {}}, "graph_param_list": [{"machine": "m", "os": None}]}
    page = '<script src="lib/bootstrap.min.js"></script>'
    asvs = {"overview.html": "", "summarylist.js": "", "graphs/machine-m/os-null/summary.json": ""}
    if is_first_release:
        page += '<script src="summarylist.js"></script><a href="overview.html">'
    generated = {"asv.js": "", "index.html": page, "index.json": json.dumps(index)}
    generated |= {"graphs/machine-m/os-null/a.time_x.json": "", "graphs/summary/a.time_x.json": ""}
    users = USERS | {"graphs/summary/mine.json": "", "lib/mine.js": "", "lib/md5.min.js": ""}
    write(site := tmp_path / "html", generated | {"lib/bootstrap.min.js": ""} | asvs | users)
    publish(site)
    assert content(site) == NEW | users | ({} if is_first_release else asvs)
