"""Installing real commits."""

import shutil
import uuid

import pytest
from conftest import Checkout

from torchrl_bench.base import paths
from torchrl_bench.environments import own_tensordict
from torchrl_bench.process import launcher
from torchrl_bench.suite import catalog, selection
from torchrl_bench.worker.running import paired_case


@pytest.fixture
def builder(shared_torch, checkout):
    return shared_torch.builder(checkout)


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
    same = builder.build(checkout.save("Docs"))
    assert (same.content, same.path) == (first.content, first.path)
    checkout.append("torchrl/_utils.py", "# More\n")
    changed = builder.build(checkout.save("Code"))
    assert changed.content != first.content
    assert (changed.path / "torchrl" / "_utils.py").read_text().endswith("# More\n")
    assert "Compiling" not in caplog.text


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
