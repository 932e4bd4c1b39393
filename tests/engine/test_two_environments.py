"""`gate` with an environment for each side, and `bisect` on tensordict's history."""

import json
import shlex
from dataclasses import replace

import pytest
from conftest import Checkout, change, gate, on_head
from fake_packages import Index, Venv, torch_files
from toy import TORCH

from torchrl_bench.base import settings
from torchrl_bench.base.errors import BenchError
from torchrl_bench.environments import differences, own_tensordict
from torchrl_bench.environments.variant import Variant
from torchrl_bench.gate import report
from torchrl_bench.gate.report import from_json
from torchrl_bench.project import Project, variants

FAST = ("-b", "^extra", "--factor", "1.5", "--quick")
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import zipfile
def build_wheel(folder, *_, **__):
    name, info = "tensordict-0.15.0-py3-none-any.whl", "tensordict-0.15.0.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("tensordict/__init__.py")
        fields = "Metadata-Version: 2.1\\nName: tensordict\\nVersion: 0.15.0\\n"
        wheel.writestr(f"{info}/METADATA", fields)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
"""The toy's index has no setuptools."""


@pytest.fixture
def index(project, tmp_path):
    """Beside the toy's own."""
    index = Index(tmp_path / "index")
    project.variables["PIP_EXTRA_INDEX_URL"] = index.url
    return index


def document(project):
    return json.loads((project.root / "my report" / "report.json").read_text())


def test_release_notes_credit_a_gain_only_once_it_is_measured(project, checkout, index):
    on_head(
        project,
        """
        import tensordict
        def track_ours(): return 1.0 if head() else 2.0
        def track_theirs(): return 1.0 if tensordict.__version__ == "0.16.0" else 4.0
        track_ours.unit = track_theirs.unit = "seconds"
        """,
    )
    old = checkout.commit("HEAD")
    index.add("tensordict", "0.16.0")
    checkout.write("pyproject.toml", '[project]\ndependencies = ["tensordict==0.16.0"]\n')
    new = change(checkout)
    project.variables["TORCHRL_REPO"] = str(checkout.path)
    project.bench("run", "ALL", "--quick", "-b", "^extra")
    notes = "show", f"{old}..{new}", "--release-notes"
    assert "| not known (TorchRL's or tensordict's) | 2 | 0 |" in project.bench(*notes)
    other = {"TORCHRL_BENCH_TENSORDICT": "0.14.3"}
    assert "needs the settings" in project.bench(*notes, "--measure", expect=2, **other)
    project.bench(*notes, "--measure")
    theirs, ours = (line for line in project.bench(*notes).splitlines() if "`extra." in line)
    assert "track_theirs" in theirs and "| tensordict's (TorchRL alone \u00d71.00" in theirs
    assert "| TorchRL's (TorchRL alone \u00d70.50" in ours
    assert "the older one comes first" in project.bench(
        "show", f"{new}..{old}", "--release-notes", expect=2
    )


def test_a_slowdown_is_put_down_to_torchrl_or_to_tensordict(project, checkout, index):
    on_head(
        project,
        """
        import tensordict
        def new(): return tensordict.__version__ == "0.16.0"
        def time_ours(): time.sleep(0.006 if head() else 0.002)
        def time_theirs(): time.sleep(0.006 if new() else 0.002)
        def time_unmixable():
            assert head() == new()
            time.sleep(0.006 if new() else 0.002)
        """,
    )
    index.add("tensordict", "0.16.0")
    checkout.write("pyproject.toml", '[project]\ndependencies = ["tensordict==0.16.0"]\n')
    change(checkout)
    output, cases = gate(project, checkout, "HEAD~", *FAST, expect=1)
    assert cases["extra.time_ours"]["attribution"]["culprits"] == ["torchrl"]
    assert cases["extra.time_theirs"]["attribution"]["culprits"] == ["dependencies"]
    assert cases["extra.time_unmixable"]["attribution"] is None
    assert "1 of the slower cases could not be attributed" in output
    folder = project.root / "my report"
    report.write(from_json.read(folder / "report.json"), folder / "again")
    for text in output, *((folder / "again" / f"report.{k}").read_text() for k in ("md", "html")):
        assert "tensordict 0.15.7 → 0.16.0" in text
        assert "TorchRL made it slower" in text and "The dependencies made it slower" in text


def test_a_users_environment_is_compared_with_another_and_left_unchanged(
    project, checkout, index, toy, tmp_path
):
    on_head(project, "import helper\ndef time_it(): time.sleep(0.002 * helper.COST)")
    venvs = [Venv(tmp_path / name) for name in ("one venv", "another")]
    for venv in venvs:
        files = torch_files(source=TORCH) | {"borrowed.pth": f"{toy.folder / 'borrowed'}\n"}
        venv.install("torch", "2.13.0", files)
        venv.install("tensordict", "0.15.3")
        venv.install("helper", "1.0", {"helper.py": "COST = 1"})
    before = [venv.state() for venv in venvs]
    pythons = ("--base-python", venvs[0].folder, "--head-python", venvs[1].folder)
    output, cases = gate(project, checkout, "HEAD", *pythons, *FAST, expect=0)
    assert "two installs of the same versions" in output and not document(project)["identical"]
    assert cases["extra.time_it"]["verdict"] == "same" and cases["extra.time_it"]["pairs"]

    index.add("helper", "2.0", {"helper.py": "from helps import COST"}, ["helps", "torch"])
    index.add("helps", "1.0", {"helps.py": "COST = 3"})
    options = (*pythons, "--head-with", "helper>1")
    config = json.loads((project.root / "asv.conf.json").read_text())
    config["matrix"]["env_nobuild"] = {"PYTHONPATH": [str(tmp_path / "my own code")]}
    (project.root / "asv.conf.json").write_text(json.dumps(config))
    _, cases = gate(project, checkout, "HEAD", *options, *FAST, expect=1)
    assert document(project)["differences"] == [
        {"name": "helper", "base": "1.0", "head": "2.0"},
        {"name": "helps", "base": None, "head": "1.0"},
    ]
    again = shlex.split(cases["extra.time_it"]["reproduce"])
    assert {f"--base-python={venvs[0].python}", "--head-with=helper>1"} <= set(again)
    assert [venv.state() for venv in venvs] == before

    output, _ = gate(project, checkout, "HEAD", *pythons, "--base-with=torch==2.12.0", expect=2)
    assert "cannot replace the torch of" in output


@pytest.mark.full
def test_shards_of_other_environments_do_not_merge(project, checkout):
    on_head(project, "def time_it(): pass")
    plans = set()
    for options in (), ("--base-with", "tensordict==0.14.3"), ("--head-with", "tensordict==0.14.3"):
        gate(project, checkout, "HEAD", "--shard", "2/2", *options, expect=0)
        plans.add(document(project)["shard"]["plan"])
    assert len(plans) == 3


@pytest.mark.full
def test_a_requirement_wins_over_a_pin_or_is_refused(checkout, index, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
    for version in "0.0.1", "0.2.3", "0.3.0":
        index.add("pyvers", version)
    checkout.write("pyproject.toml", '[project]\ndependencies = ["tensordict", "pyvers>=0.2"]\n')
    commit = checkout.save("Needs pyvers")
    project = Project.open(replace(settings.current(), repo=str(checkout.path)))

    def subjects(requirement):
        bench = variants.workbench(project, Variant(), Variant(others=(requirement,)))
        return bench.subjects(commit, commit)

    base, head = subjects("pyvers==0.3.0")
    assert differences.between(base, head) == (differences.Difference("pyvers", "0.2.3", "0.3.0"),)
    assert (base.path / "pyvers").exists() and not (head.path / "pyvers").exists()
    with pytest.raises(BenchError, match=r"needs pyvers>=0\.2, and .* gave it 0\.0\.1"):
        subjects("pyvers==0.0.1")


@pytest.mark.full
def test_bisect_names_the_commit_of_tensordict_and_steps_over_one_that_does_not_build(
    project, checkout, tmp_path
):
    on_head(project, "import tensordict\ndef time_it(): tensordict.work()")
    repo = Checkout(tmp_path / "tensordict")
    repo.write("pyproject.toml", BUILD_SYSTEM)
    repo.git("init", "--initial-branch=main")
    commits = []
    for subject, backend, seconds in (
        ("Fast", BACKEND, 0.002),
        ("Does not build", "raise SystemExit('on purpose')", 0.0021),
        ("Slows it", BACKEND, 0.006),
    ):
        repo.write("backend.py", backend)
        repo.write("tensordict/__init__.py", f"import time\ndef work(): time.sleep({seconds})\n")
        commits.append(repo.save(subject))
    options = ("-b", "^extra", "--factor", "1.5", "--repo", checkout.path)
    output = project.bench("bisect", "main~2", "main", "--tensordict", repo.path, *options)
    assert output.splitlines()[-1].endswith(commits[2]) and "changes here too" not in output
    assert f"or {commits[1][:8]} Does not build" in output

    # The index lacks the tensordict that TorchRL asks for, and a script needs a build to be listed.
    checkout.write("pyproject.toml", '[project]\ndependencies = ["tensordict>=9"]\n')
    checkout.write("train.py", "import tensordict\ntensordict.work()\n")
    checkout.save("Needs an unreleased tensordict")
    own = "--script", checkout.path / "train.py", *options[2:]
    output = project.bench("bisect", "main~2", "main", "--tensordict", repo.path, *own)
    assert output.splitlines()[-1].endswith(commits[2])

    # Both have one version, and are not the same.
    sides = (
        f"--base-with=tensordict@{repo.path}@main~2",
        f"--head-with=tensordict@{repo.path}@main",
    )
    output, _ = gate(project, checkout, "HEAD", *sides, *FAST, expect=1)
    assert f"tensordict 0.15.0 (git.{commits[0][:12]}) → 0.15.0 (git.{commits[2][:12]})" in output


def test_a_tensordict_with_a_damaged_pyproject_does_not_build(shared_torch, tmp_path):
    (tmp_path / "pyproject.toml").write_text("<<<<<<< HEAD\n")
    with pytest.raises(own_tensordict.Unbuildable, match=r"pyproject\.toml is invalid"):
        own_tensordict.parse(str(tmp_path)).install(shared_torch.runtime)
