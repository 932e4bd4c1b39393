import compileall
import functools
import http.server
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import made_up
import psutil
import pytest
from playwright.sync_api import sync_playwright

from torchrl_bench.base import paths, settings
from torchrl_bench.project import Project as BenchProject
from torchrl_bench.repo import releases
from torchrl_bench.repo.git import IDENTITY, Repository

BIN = Path(sys.executable).parent
STEP_MDP = (
    "envs.StepMDP.time_step_mdp('flat', 'drop_action', 'keep_done', 'drop_reward', 'keep_other')"
)
# A project has its own description of the machine, and waits only for its own runs.
ISOLATION = """
import os, sys
if os.path.basename(sys.orig_argv[1]) in ("asv", "torchrl-bench") or "asv" in sys.orig_argv:
    from asv.machine import MachineCollection
    from torchrl_bench.base import store
    MachineCollection.get_machine_file_path = staticmethod(lambda: {folder!r} + "/machine.json")
    store._kernel_id = lambda: store.key({folder!r})
"""

for name in list(os.environ):
    if name == settings.REPO or (name.startswith(settings.PREFIX) and not name.endswith("CACHE")):
        del os.environ[name]
os.environ["GIT_CONFIG_GLOBAL"] = os.devnull


@pytest.fixture(scope="session")
def release_repo():
    return releases.repository()


@pytest.fixture(scope="session")
def shared_torch():
    return BenchProject.open(settings.current()).environment


@pytest.fixture(scope="session")
def build_release(shared_torch, release_repo):
    return lambda tag: shared_torch.builder(release_repo).build(release_repo.commit(tag))


@functools.cache
def _compiled(name):
    """A folder of the checkout, with bytecode, which saves each command a third of a second."""
    compileall.compile_dir(paths.PROJECT / name, quiet=2)
    return paths.PROJECT / name


@dataclass
class Project:
    """A copy of the checkout, with no results, that shares the cache."""

    root: Path
    variables: dict = field(default_factory=dict)

    @classmethod
    def create(cls, folder, suite=True):
        root = folder / "bench é"
        for name in ["torchrl_bench", "benchmarks"] if suite else ["torchrl_bench"]:
            shutil.copytree(_compiled(name), root / name)
        shutil.copy(paths.CONFIG, root)
        (root / "html").mkdir()
        (folder / "sitecustomize.py").write_text(ISOLATION.format(folder=str(folder)))
        variables = {
            "PYTHONPATH": f"{root}:{folder}",
            "TORCHRL_BENCH_CACHE": str(paths.cache()),
            "TORCHRL_BENCH_MACHINE": "test-machine",
            # Idle cores would add pairs, which some tests count.
            "TORCHRL_BENCH_JOBS": str(min(2, len(os.sched_getaffinity(0)))),
        }
        return cls(root, variables)

    def start(self, program, *args, **variables):
        return subprocess.Popen(
            [BIN / program, *map(str, args)],
            cwd=self.root,
            env=os.environ | self.variables | {k: str(v) for k, v in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, program, *args, expect=0, **variables):
        process = self.start(program, *args, **variables)
        output = process.communicate()[0]
        assert process.returncode == expect, output
        return output

    def asv(self, *args, **options):
        return self.run("asv", *args, **options)

    def bench(self, *args, **options):
        return self.run("torchrl-bench", *args, **options)

    def add_benchmarks(self, source):
        (self.root / "benchmarks" / "extra.py").write_text(source)

    def result_file(self, commit, folder="results"):
        (file,) = (self.root / folder).rglob(f"{commit[:8]}-*.json")
        return file

    def result(self, commit, folder="results"):
        return json.loads(self.result_file(commit, folder).read_text())


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path)


class Checkout(Repository):
    """A development checkout of TorchRL."""

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def append(self, name, text):
        self.write(name, (self.path / name).read_text() + text)

    def save(self, subject):
        self.git("add", "--all")
        self.git("commit", "--no-gpg-sign", "--allow-empty", "-m", subject, env=IDENTITY)
        return self.commit("HEAD")

    def start(self, dependencies):
        """Makes the first commit, of the sources that are there."""
        self.git("init", "--initial-branch=main")
        self.write(
            "pyproject.toml",
            '[build-system]\nrequires = ["setuptools", "torch"]\n\n[project]\nname = "torchrl"\n'
            f'dynamic = ["version"]\ndependencies = {json.dumps(dependencies)}\n',
        )
        self.write("version.txt", "0.15.0\n")
        self.write("benchmarks/__init__.py", "raise ImportError('not our suite')\n")
        self.save("Start")


@pytest.fixture
def checkout(tmp_path, release_repo):
    """Of the newest release's sources."""
    repo = Checkout(tmp_path / "my rl é")
    release_repo.export(release_repo.object_id("v0.15.0:torchrl"), repo.path / "torchrl")
    small = ["pyvers", "hoptorch", "numpy", "cloudpickle"]
    repo.start(["torch>=2.1.0", *small, "tensordict>=0.15.0,<0.16.0"])
    return repo


def change(checkout, subject="Change"):
    checkout.append("torchrl/_utils.py", "\nCHANGED = True\n")
    return checkout.save(subject)


def on_head(project, body, alone=True):
    """Adds benchmarks that can ask whether `change` has happened to their commit.

    Alone, they spare each round the import of the suite, the simulators and most of TorchRL.
    """
    if alone:
        for module in (project.root / "benchmarks").glob("[!_]*.py"):
            module.unlink()
        with (project.root / "torchrl_bench/worker/running/loading.py").open("a") as loading:
            loading.write("_SHARED, _SUBPACKAGES = ('torch', 'torch._dynamo'), ()\n")
    imports = "import os, subprocess, time, torch\nfrom torchrl import _utils\n"
    project.add_benchmarks(
        f"{imports}def head(): return hasattr(_utils, 'CHANGED')\n{textwrap.dedent(body)}"
    )


def gate(project, checkout, *arguments, expect):
    folder = project.root / "my report"
    output = project.bench(
        "gate", *arguments, "--repo", checkout.path, "--report", folder, expect=expect
    )
    document = json.loads((folder / "report.json").read_text())
    assert document["verdict"] == ["pass", "fail", "error"][expect]
    assert document["verdict"] in (folder / "report.md").read_text().splitlines()[0]
    assert (folder / "report.html").exists() and not (project.root / "results").exists()
    return output, {row["name"]: row for row in document["cases"]}


def figures(result):
    """Every stored value that is not NaN, by case name. None stands for a failure."""
    found = {}
    for benchmark, (values, params, *_) in result["results"].items():
        points = list(itertools.product(*params))
        for point, value in zip(points, values or [None] * len(points), strict=True):
            if value is None or not math.isnan(value):
                found[f"{benchmark}({', '.join(point)})" if params else benchmark] = value
    return found


@contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serving_site(site):
    if not (site / "lib").exists() and not (os.environ.get("CI") and shutil.which("npm")):
        pytest.skip("without npm, asv's graphs need the network")
    return serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=site))


@pytest.fixture(scope="session")
def browser():
    chromium = next(filter(shutil.which, ["chromium", "chromium-browser", "google-chrome"]), None)
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(chromium))


@pytest.fixture
def page(browser):
    """A page that reaches only this machine, and fails the test on a script error."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.route(
        lambda url: not url.startswith(("http://127.0.0.1:", "file:")),
        lambda route: (problems.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
    assert not problems


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_when_running(process, program, number):
    """Signals the tool once `program` runs under it, and waits until all of its children end."""
    children = []

    def running():
        assert process.poll() is None, process.stdout.read()
        children[:] = psutil.Process(process.pid).children(recursive=True)
        try:
            return any(program in " ".join(child.cmdline()) for child in children)
        except psutil.NoSuchProcess:
            return False

    try:
        wait_until(running, seconds=600)
    finally:
        process.send_signal(number)
    assert "Traceback" not in process.communicate()[0] and process.returncode
    wait_until(lambda: not any(alive(child.pid) for child in children), seconds=10)


@pytest.fixture
def outcome():
    return made_up.outcome()
