"""Installing a commit."""

import dataclasses
import time

import pytest
from packaging.specifiers import SpecifierSet

from torchrl_bench.base import paths, pins, settings
from torchrl_bench.base.errors import BuildError
from torchrl_bench.environments import declared
from torchrl_bench.process import launcher
from torchrl_bench.process.processes import ProcessFailure
from torchrl_bench.project import Project


@pytest.fixture
def builder(shared_torch, checkout):
    return shared_torch.builder(checkout)


def declare(checkout, old, new):
    checkout.write(
        "pyproject.toml", (checkout.path / "pyproject.toml").read_text().replace(old, new)
    )
    return checkout.save("Change a dependency")


def test_an_edited_build_is_installed_again(builder, checkout):
    checkout.append("torchrl/_utils.py", "# A build that no other test is using\n")
    checkout.save("Apart")
    file = builder.build("HEAD").path / "torchrl" / "_utils.py"
    original = file.read_text()
    file.write_text("# Debugging\n")
    builder.build("HEAD")
    assert file.read_text() == original


def test_only_unchanged_files_keep_another_builds_bytecode(builder, checkout):
    checkout.write("torchrl/same.py", f"MADE = {time.time()}\n")
    checkout.write("torchrl/edited.py", "VALUE = 1\n")
    base = builder.build(checkout.save("Base"))
    checkout.write("torchrl/edited.py", "VALUE = 2\n")
    head = builder.build(checkout.save("Head, in as many bytes"), like=base)

    def bytecode(subject, name):
        (file,) = subject.path.glob(f"torchrl/__pycache__/{name}.*.pyc")
        return file.read_bytes()

    # Bytecode names the folder that it was compiled in.
    assert bytecode(head, "same") == bytecode(base, "same")
    with launcher.launch(head, paths.SUITE) as side, side.worker(cuda=False) as worker:
        assert worker.call(eval, "__import__('torchrl.edited').edited.VALUE") == 2


def test_a_torchrl_from_elsewhere_is_refused(build_release, tmp_path):
    real = build_release("v0.15.0")
    empty = dataclasses.replace(real, path=tmp_path)
    with (
        pytest.raises(ProcessFailure, match="not from the commit's build"),
        launcher.launch(empty, paths.SUITE, {"PYTHONPATH": str(real.path)}),
    ):
        pass


def test_the_override_table_covers_both_its_ends(checkout, monkeypatch):
    commits = [checkout.save(f"Commit {number}") for number in range(5)]
    monkeypatch.setattr(
        pins, "OVERRIDES", [pins.Override(commits[1][:9], commits[3][:9], "0.13.0")]
    )
    overridden = [declared.read(checkout, commit).tensordict == "==0.13.0" for commit in commits]
    assert overridden == [False, True, True, True, False]


def test_a_tensordict_that_suits_both_sides_is_preferred(builder, checkout):
    wide = declare(checkout, ">=0.15.0,<0.16.0", ">=0.10")
    assert builder.build(wide, SpecifierSet(">=0.15")).tensordict == "0.15.7"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("torch>=2.1.0", "torch>=99", "needs torch.*>=99"),
        ("dynamic = [", "dynamic = [[", "malformed"),
        ("tensordict>=0.15.0,<0.16.0", "packaging", "declares no tensordict"),
    ],
)
def test_a_commit_that_cannot_be_installed_says_why(builder, checkout, old, new, message):
    with pytest.raises(BuildError, match=message):
        builder.build(declare(checkout, old, new))


@pytest.mark.parametrize(("setting", "value"), [("TORCH", "2.12.0"), ("TENSORDICT", "0.15.3")])
def test_another_version_starts_another_series(shared_torch, monkeypatch, setting, value):
    monkeypatch.setenv(f"TORCHRL_BENCH_{setting}", value)
    other = Project.open(settings.current()).environment
    assert other.name != shared_torch.name
    assert other.requirements[setting.lower()] == value
