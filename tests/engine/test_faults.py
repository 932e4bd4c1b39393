"""Faults of the machine and of the input, each really caused."""

import http.server
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from conftest import BIN, STEP_MDP, change, kill_when_running, on_head, serving
from packaging.specifiers import SpecifierSet

from torchrl_bench.base import paths, store, usage
from torchrl_bench.base.errors import BenchError, BuildError
from torchrl_bench.environments import packages

pytestmark = pytest.mark.toy_suite


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_kill_during_set_up_leaves_no_half_made_cache(project, tmp_path, number):
    cache = tmp_path / "cache"
    process = project.start("torchrl-bench", "releases", TORCHRL_BENCH_CACHE=cache)
    kill_when_running(process, "pip download", number)
    assert not list(cache.glob("releases/[!.]*"))
    project.bench("clean", TORCHRL_BENCH_CACHE=cache)
    assert not [*cache.glob("releases/*"), *cache.glob("wheels/*")]


@pytest.fixture
def on_small_disk(project, tmp_path):
    """Runs a shell script in which `$DISK` is a real file system of a given size."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mounting = ["unshare", "-Urm", "mount", "-t", "tmpfs", "none", disk]
    if not shutil.which("unshare") or subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")

    def run(size, script, **variables):
        script = f'mount -t tmpfs -o size={size} none "$DISK"; {script}'
        variables |= {"DISK": str(disk), "PATH": f"{BIN}:{os.environ['PATH']}"}
        done = subprocess.run(
            ["unshare", "-Urm", "sh", "-c", script],
            cwd=project.root,
            env=os.environ | project.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback" not in done.stdout and "The disk is full" in done.stdout, done.stdout
        return done.stdout

    return run


def test_a_full_cache_disk(on_small_disk):
    output = on_small_disk(
        "100k", 'TORCHRL_BENCH_CACHE="$DISK" torchrl-bench releases; echo exit $?'
    )
    assert output.endswith("exit 2\n")


def test_a_full_disk_is_not_blamed_on_the_commit(project, checkout, on_small_disk):
    on_head(project, "def time_it(): head() and open('big', 'wb').write(bytes(30_000_000))")
    change(checkout)
    script = 'TMPDIR="$DISK" torchrl-bench gate HEAD^ -b ^extra; echo exit $?'
    assert on_small_disk("20m", script, TORCHRL_REPO=str(checkout.path)).endswith("exit 2\n")


def test_a_full_disk_leaves_the_results_and_the_site_whole(project, on_small_disk):
    script = """
        export TORCHRL_BENCH_RESULTS="$DISK/results"
        mkdir "$DISK/site"; echo old | tee "$DISK/site/asv.js" >before
        cp -r "$COMMITTED" "$DISK/results"; cat /dev/zero >"$DISK/filler" 2>&-
        torchrl-bench publish -o "$DISK/site"; echo publish $?
        torchrl-bench run --profile quick; echo run $?
        diff before "$DISK/site/asv.js" && diff -r -x test-machine "$COMMITTED" "$DISK/results"
        echo whole $?
    """
    output = on_small_disk("10m", script, COMMITTED=str(paths.PROJECT / "results"))
    assert "publish 2\n" in output and output.endswith("run 2\nwhole 0\n")


@pytest.fixture
def dead_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/rl"


def only_index(url):
    pip = dict.fromkeys(["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"], url)
    return pip | {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_FIND_LINKS": "",
        "PIP_RETRIES": "1",
        "no_proxy": "*",
    }


def test_an_unreachable_index_or_repository(project, tmp_path, dead_url):
    pip = only_index(dead_url)
    output = project.bench("releases", expect=2, TORCHRL_BENCH_CACHE=tmp_path / "cache", **pip)
    assert "index is unreachable" in output and "Traceback" not in output
    output = project.bench("gate", "main", "--repo", dead_url, expect=2, no_proxy="*")
    assert "Could not clone" in output and "Traceback" not in output


def test_an_index_that_is_down_is_not_blamed_on_the_commit(shared_torch, monkeypatch):
    runtime = shared_torch.runtime

    class Down(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    with serving(Down) as url:
        for name, value in only_index(url).items():
            monkeypatch.setenv(name, value)
        with pytest.raises(BenchError, match="index does not answer") as caught:
            packages.fitting(runtime, "not-pinned", SpecifierSet(">=1"))
    assert not isinstance(caught.value, BuildError)


def test_a_shallow_clone(project, checkout, tmp_path):
    for subject in "123":
        change(checkout, subject)
    checkout.git("clone", "--depth=2", checkout.path.as_uri(), str(tmp_path / "shallow"))
    for command in ("gate", "HEAD~3"), ("run", "ALL"), ("bisect", "HEAD~3", "HEAD", "-b", STEP_MDP):
        output = project.bench(*command, "--repo", "../shallow", expect=2)
        assert "git fetch --unshallow" in output


def test_paths_as_people_type_them(project, checkout):
    home = {"HOME": checkout.path.parent, "TORCHRL_REPO": f"~/{checkout.path.name}/"}
    project.bench("gate", "HEAD", "--report", "~/a report é", **home)
    assert (checkout.path.parent / "a report é" / "report.md").exists()


def test_a_config_with_a_bom_and_crlf(project):
    config = project.root / "asv.conf.json"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert "byte-identical" in project.bench("gate", "0.15.0", "v0.15.0", "--factor", "5%")
    assert "byte-identical" in project.asv("continuous", "0.15.0", "v0.15.0")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"matrix"', '"matrx"', "Did you mean matrix?"), ('"releases",', '"releases"', "line 6")],
)
def test_a_mistake_in_the_config(project, old, new, message):
    config = project.root / "asv.conf.json"
    config.write_text(config.read_text().replace(old, new))
    assert message in project.bench("gate", "HEAD", expect=2)


def test_the_cache_keeps_its_bound_but_spares_what_is_in_use_or_not_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("TORCHRL_BENCH_CACHE_SIZE", "3.5kB")
    foreign = tmp_path / "kind" / "the user's"
    foreign.mkdir(parents=True)
    in_use = store.folder("kind", "in-use", lambda folder: (folder / "x").write_bytes(bytes(1000)))
    for name in "a", "b", "a", "c":
        fill = "lambda folder: (folder / 'x').write_bytes(bytes(1000))"
        program = f"from torchrl_bench.base import store; store.folder('kind', {name!r}, {fill})"
        subprocess.run([sys.executable, "-c", program], check=True)
    assert {folder.name for folder in in_use.parent.iterdir()} == {"in-use", "a", "c", foreign.name}
    assert usage.trim(0) == (2000, 1000)
    assert set(in_use.parent.iterdir()) == {in_use, foreign}


@pytest.mark.parametrize(("command", "code"), [("doctor", 1), ("list", 0)])
def test_a_reader_that_leaves_early_does_not_change_the_exit_code(project, tmp_path, command, code):
    broken = {"PATH": BIN, "TORCHRL_BENCH_CACHE": tmp_path / "cache"} if code else {}
    with project.start("torchrl-bench", command, **broken) as process:
        process.stdout.close()
    assert process.returncode == code


def test_doctor_names_a_remedy_for_each_problem_and_installs_nothing(project, tmp_path):
    cache = tmp_path / "cache"
    output = project.bench("doctor", expect=1, PATH=BIN, TORCHRL_BENCH_CACHE=cache)
    assert all(f"Install {name}" in output for name in ("git", "g++", "npm"))
    assert "speed varies by" in output and not (cache / "runtimes").exists()
    assert "ok      compiler" in project.bench("doctor")
