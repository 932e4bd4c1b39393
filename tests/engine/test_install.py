"""Installing a commit."""

import dataclasses
import shutil
import uuid

import pytest
from conftest import Checkout
from packaging.specifiers import SpecifierSet

from torchrl_bench.base import paths, pins, settings, store
from torchrl_bench.base.errors import BenchError, BuildError
from torchrl_bench.environments import declared, native, own_tensordict, packages
from torchrl_bench.process import launcher
from torchrl_bench.process.processes import ProcessFailure
from torchrl_bench.project import Project
from torchrl_bench.suite import catalog, selection
from torchrl_bench.worker import paired_case


@pytest.fixture
def builder(shared_torch, checkout):
    return shared_torch.builder(checkout)


def declare(checkout, old, new):
    checkout.write(
        "pyproject.toml", (checkout.path / "pyproject.toml").read_text().replace(old, new)
    )
    return checkout.save("Change a dependency")


def test_two_builds_are_live_at_once_with_their_own_code(build_release):
    old, new = build_release("v0.14.1"), build_release("v0.15.0")
    with launcher.launch(old, paths.SUITE) as first, launcher.launch(new, paths.SUITE) as second:
        loaded = [(s.versions["torchrl"], s.versions["tensordict"]) for s in (first, second)]
        assert loaded == [("0.14.1", "0.14.3"), ("0.15.0", "0.15.7")]
        assert first.versions["torch"] == second.versions["torch"]
    assert not (new.path / "torch").exists() and not (new.path / "benchmarks").exists()


def test_builds_are_keyed_by_content_and_reuse_compiled_code(
    builder, checkout, build_release, caplog
):
    build_release("v0.15.0")
    caplog.clear()
    caplog.set_level("INFO")
    first = builder.build("HEAD")
    checkout.write("docs/page.md", "Words\n")
    assert builder.build(checkout.save("Docs")) == first
    checkout.append("torchrl/_utils.py", "# More\n")
    changed = builder.build(checkout.save("Code"))
    assert changed.content != first.content
    assert (changed.path / "torchrl" / "_utils.py").read_text().endswith("# More\n")
    assert "Compiling" not in caplog.text


def test_an_edited_build_is_installed_again(builder, checkout):
    checkout.append("torchrl/_utils.py", "# A build that no other test is using\n")
    checkout.save("Apart")
    file = builder.build("HEAD").path / "torchrl" / "_utils.py"
    original = file.read_text()
    file.write_text("# Debugging\n")
    builder.build("HEAD")
    assert file.read_text() == original


def test_a_torchrl_from_elsewhere_is_refused(build_release, tmp_path):
    real = build_release("v0.15.0")
    empty = dataclasses.replace(real, path=tmp_path)
    with (
        pytest.raises(ProcessFailure, match="not from the commit's build"),
        launcher.launch(empty, paths.SUITE, {"PYTHONPATH": str(real.path)}),
    ):
        pass


def test_a_failed_fill_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path))

    def fill(folder):
        (folder / "half").touch()
        assert not paths.cache("kind", "name").exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.folder("kind", "name", fill)
    assert not list(paths.cache("kind").iterdir())


def test_without_a_compiler_only_prioritized_replay_skips(builder, checkout, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    checkout.append("torchrl/csrc/utils.cpp", "// Never compiled\n")
    build = builder.build(checkout.save("New sources"))
    pattern = r"Sample.time_sample\('tensor', '(random|prioritized)', 'cpu'"
    reasons = []
    with launcher.launch(build, paths.SUITE) as side:
        for case in selection.select(catalog.load(paths.SUITE), "gate", [pattern]):
            with side.worker(cuda=False) as worker:
                arguments = (str(paths.SUITE), case.asv_id, paired_case.Options())
                reasons.append(getattr(worker.call(paired_case.setup, *arguments), "reason", None))
    assert reasons == [None, "built without the native extension: install a C++ compiler"]


@pytest.mark.parametrize(("torch_cuda", "found"), [("13.2", "13.0"), ("12.8", None), ("", None)])
def test_a_cuda_toolkit_must_match_torch(tmp_path, monkeypatch, torch_cuda, found):
    nvcc = tmp_path / "bin" / "nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert native.matching_toolkit(torch_cuda) == found


@pytest.mark.parametrize(
    ("allowed", "pin"),
    [(">=0.12,<0.13", "0.12.4"), (">=0.14.2", "0.14.3"), ("", "0.15.7"), (">=99", None)],
)
def test_tensordict_is_pinned_by_declared_range(allowed, pin):
    assert packages.pinned_version("tensordict", SpecifierSet(allowed)) == pin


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


@pytest.mark.parametrize("as_url", [False, True])
def test_the_user_can_bring_a_tensordict(shared_torch, tmp_path, as_url):
    repo = Checkout(tmp_path / "tensordict")
    marker = f"MINE = {uuid.uuid4().hex!r}\n"
    repo.write("tensordict/__init__.py", marker)
    repo.write("pyproject.toml", '[project]\nname = "tensordict"\nversion = "9.9"\n')
    repo.git("init", "--initial-branch=main")
    repo.save("Mine")
    text = f"git+{repo.path.as_uri()}@main" if as_url else str(repo.path)
    chosen = own_tensordict.parse(text)
    package = chosen.install(shared_torch.runtime)
    assert package.version == "9.9"
    assert (package.path / "tensordict" / "__init__.py").read_text() == marker
    assert not repo.git("status", "--porcelain")
    repo.append("tensordict/__init__.py", "# Edited\n")
    repo.save("Edit")
    assert own_tensordict.parse(text).label != chosen.label
    shutil.rmtree(package.path)


def test_an_unknown_tensordict_is_refused():
    with pytest.raises(BenchError, match="no version, existing path or git URL"):
        own_tensordict.parse("~/no/such/folder")


@pytest.mark.parametrize(("setting", "value"), [("TORCH", "2.12.0"), ("TENSORDICT", "0.15.3")])
def test_another_version_starts_another_series(shared_torch, monkeypatch, setting, value):
    monkeypatch.setenv(f"TORCHRL_BENCH_{setting}", value)
    other = Project.open(settings.current()).environment
    assert other.name != shared_torch.name
    assert other.requirements[setting.lower()] == value
