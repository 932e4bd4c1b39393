"""The fixtures of tests/conftest.py, on the toy in place of TorchRL."""

import shutil

import pytest
from conftest import Checkout, Project
from fake_packages import write
from filelock import FileLock
from own_suites import WORK
from toy import SUITE, TENSORDICT, TORCHRL, Toy, fingerprint

from torchrl_bench.base import paths, settings
from torchrl_bench.project import Project as BenchProject
from torchrl_bench.repo import releases


@pytest.fixture(scope="session")
def toy(pytestconfig):
    """It takes ten seconds to install, so pytest's cache keeps it between runs."""
    toy = Toy(pytestconfig.cache.mkdir("toy") / fingerprint())
    with FileLock(toy.folder.with_suffix(".lock")):
        if not (toy.folder / "complete").exists():
            toy.create()
    return toy


@pytest.fixture(scope="session")
def new_project(toy):
    """Makes a project in a folder. Its suite has only `modules`, and support/skips.py."""

    def create(folder, modules=()):
        project = Project.create(folder, suite=False)
        (project.root / "torchrl_bench" / "pins.toml").write_text(toy.pins_text())
        (project.root / "benchmarks" / "support").mkdir(parents=True)
        for name in "__init__.py", "support/__init__.py", "support/skips.py":
            shutil.copy(paths.SUITE / name, project.root / "benchmarks" / name)
        write(project.root / "benchmarks", dict(modules))
        project.variables |= toy.variables
        return project

    return create


@pytest.fixture
def on_toy(toy, monkeypatch):
    toy.enter(monkeypatch)


@pytest.fixture
def project(new_project, on_toy, tmp_path, request):
    """Its suite is empty, unless the test or its module has the mark `toy_suite`."""
    return new_project(tmp_path, SUITE if request.node.get_closest_marker("toy_suite") else {})


@pytest.fixture
def checkout(tmp_path):
    repo = Checkout(tmp_path / "my rl é")
    write(repo.path, TORCHRL)
    repo.start(["torch>=2.1.0", TENSORDICT["0.15.0"]])
    return repo


@pytest.fixture
def release_repo(on_toy):
    return releases.repository()


@pytest.fixture
def shared_torch(on_toy):
    return BenchProject.open(settings.current()).environment


@pytest.fixture
def build_release(shared_torch, release_repo):
    return lambda tag: shared_torch.builder(release_repo).build(release_repo.commit(tag))


@pytest.fixture
def clone(checkout, on_toy, tmp_path, monkeypatch):
    """Head's `step` takes three times as long and returns 2, and head has `new`."""
    checkout.write("torchrl/work.py", WORK.format(0.001, 1))
    checkout.save("Base")
    checkout.write("torchrl/work.py", WORK.format(0.003, 2) + "def new(): pass\n")
    checkout.save("Head")
    checkout.write("benchmarks/__init__.py", "")
    monkeypatch.setenv("JOURNAL", str(tmp_path / "journal"))
    monkeypatch.chdir(checkout.path)
    return checkout
