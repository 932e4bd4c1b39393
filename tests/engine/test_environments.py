"""Existing environments, prepared folders, torch's indexes and GPUs, on stand-in packages."""

import dataclasses
import os
import shutil
import subprocess
import sys

import pytest
from fake_packages import Clone, Index, Venv, torch_files, write

from torchrl_bench import cli
from torchrl_bench.base import pins, settings, shell
from torchrl_bench.base.errors import BenchError, BuildError
from torchrl_bench.environments import doctor, existing, gpu, managed, native
from torchrl_bench.measure.tracing.definitions import Importer
from torchrl_bench.project import Project

TENSORDICT = "tensordict>=0.15.0,<0.16.0"


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    """An empty cache, and an empty index in place of the machine's."""
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(pins, "ENVIRONMENT", [])
    monkeypatch.setattr(pins, "TORCH_INDEX", (tmp_path / "pytorch").as_uri())
    index = Index(tmp_path / "index")
    index.be_the_only_one(monkeypatch)
    return index


@pytest.fixture
def venv(tmp_path):
    venv = Venv(tmp_path / "my venv é")
    venv.install("torch", "2.13.0", torch_files())
    venv.install("tensordict", "0.15.3")
    return venv


@pytest.fixture
def clone(tmp_path):
    clone = Clone.create(tmp_path / "rl")
    clone.declare("torch>=2.1", TENSORDICT)
    return clone


def project(**chosen):
    texts = {name: str(value) for name, value in chosen.items()}
    return Project.open(dataclasses.replace(settings.current(), **texts))


def run_in(runtime, *arguments, **variables):
    env = runtime.variables() | variables
    return shell.run(runtime.python, *arguments, env=env, failure="It failed.").decode().split()


def test_an_existing_environment_serves_a_commit_unchanged_and_without_an_index(venv, clone):
    venv.install("asv_runner", "0.3.2")
    before, opened = venv.state(), project(python=venv.folder, repo=clone.path)
    build = opened.workbench().builder.build("HEAD")
    assert build.tensordict == "0.15.3" and not (build.path / "tensordict").exists()
    probe = (
        "import asv_runner.discovery, packaging.version, shutil; from importlib import util;"
        "print(util.find_spec('asv'), util.find_spec('pytest'), bool(shutil.which('ninja')))"
    )
    assert run_in(build.runtime, "-c", probe) == ["None", "None", "True"]
    assert opened.reproducing_variables()["TORCHRL_BENCH_PYTHON"] == str(venv.python)
    assert venv.state() == before


def test_any_new_package_but_torchrl_renews_the_cached_imports(venv, clone):
    def folder():
        bench = project(python=venv.folder, repo=clone.path).workbench()
        return Importer(bench.suite, {}).cache_folder(bench.builder.build("HEAD"))

    before = folder()
    venv.install("torchrl", "0.15.0+g1234567")
    assert folder() == before
    venv.install("hydra_core", "1.0")
    assert folder() != before


def test_a_cached_build_has_its_bytecode_whatever_the_shell_sets(venv, clone, monkeypatch):
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(venv.folder.with_name("elsewhere")))
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    build = project(python=venv.folder, repo=clone.path).workbench().builder.build("HEAD")
    (file,) = build.path.glob("torchrl/__pycache__/__init__.*")
    assert "opt-" not in file.name


def test_an_upgrade_starts_a_new_series_and_an_unrelated_package_does_not(venv, tmp_path):
    def name():
        return project(python=venv.python).environment.name

    names = [project().environment.name, name()]
    venv.install("ruff", "1.0")
    assert name() == names[-1] and names[-1].startswith("existing-py3.")
    venv.install("torch", "2.14.0", torch_files("2.14.0"))
    names.append(name())
    assert "torch2.14.0" in names[-1]
    # An editable tensordict changes without a new version.
    shutil.rmtree(venv.site / "tensordict")
    write(venv.site, {"editable.pth": str(tmp_path / "src")})
    for source in "x = 1", "x = 2":
        write(tmp_path / "src", {"tensordict/__init__.py": source})
        names.append(name())
    assert len(set(names)) == len(names)


FINDER = """
import sys
from importlib import machinery
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name.startswith(("torchrl", "benchmarks")):
            return machinery.PathFinder.find_spec(name, [{other!r} + "/torchrl" * ("." in name)])
sys.meta_path.insert(0, Finder)
sys.path.insert(0, {other!r})
"""
REPORT = """
import multiprocessing, subprocess, sys
from importlib import metadata, util
def report():
    import torchrl
    leaked = util.find_spec("torchrl.only_there")
    print(torchrl.WHOSE, metadata.version("torchrl"), leaked, sys.customized, flush=True)
if __name__ == "__main__":
    report()
    if not sys.argv[1:]:
        worker = multiprocessing.get_context("spawn").Process(target=report)
        worker.start(), worker.join()
        subprocess.run([sys.executable, __file__, "child"])
"""


def test_an_installed_torchrl_never_wins(venv, clone, tmp_path):
    other = tmp_path / "other"
    write(other, {"torchrl/__init__.py": "WHOSE = 'other'", "torchrl/only_there.py": ""})
    venv.install("torchrl", "9.9", {"finder.py": FINDER.format(other=str(other))})
    write(venv.site, {"a.pth": "import finder", "sitecustomize.py": "import sys; sys.customized=1"})
    write(tmp_path, {"report.py": REPORT})
    commit = clone.save({"torchrl/__init__.py": "WHOSE = 'commit'"})
    build = project(python=venv.python).environment.builder(clone).build(commit)
    assert run_in(build.runtime, tmp_path / "report.py", "alone")[0] == "other"
    seen = run_in(build.runtime, tmp_path / "report.py", PYTHONPATH=str(build.path))
    assert seen == ["commit", "0.15.0", "None", "1"] * 3


def test_a_tensordict_that_does_not_fit_is_named_with_remedies_that_work(venv, clone, index):
    def build(**chosen):
        return project(python=venv.python, **chosen).environment.builder(clone).build("HEAD")

    clone.declare("tensordict>=0.14.2,<0.15")
    with pytest.raises(
        BenchError, match=r"needs tensordict<0\.15,>=0\.14\.2.* has 0\.15\.3"
    ) as error:
        build()
    assert not isinstance(error.value, BuildError)
    assert all(text in str(error.value) for text in ("=pinned", "=installed", "--offline"))
    assert build(tensordict="installed").tensordict == "0.15.3"
    index.add("tensordict", "0.14.3", requires=["torch", "pyvers>=0.2"])
    index.add("pyvers", "0.2.3")
    before, pinned = venv.state(), build(tensordict="pinned")
    assert pinned.tensordict == "0.14.3" and (pinned.path / "pyvers").is_dir()
    assert venv.state() == before
    clone.declare("tensordict>=0.99")
    index.add("pip", "1.0")
    with pytest.raises(BuildError, match=r"not released yet.*TENSORDICT=git\+https:.*@main"):
        build(tensordict="pinned")


def test_a_nightly_counts_as_the_release_that_it_leads_to(venv, clone):
    venv.install("torch", "2.14.0.dev1", torch_files("2.14.0.dev1+cu130"))
    builder = project(python=venv.python).environment.builder(clone)
    assert builder.build(clone.declare("torch>=2.14.0", TENSORDICT)).tensordict == "0.15.3"
    with pytest.raises(BenchError, match=r"needs torch>=2\.15.*--python"):
        builder.build(clone.declare("torch>=2.15", TENSORDICT))


def test_what_is_no_usable_environment_is_refused(venv, tmp_path, capsys):
    venv.install("torch", "2.13.0", torch_files(source="raise OSError('libcudart is missing')"))
    for python, message in (
        (tmp_path / "nothing", "is not a Python interpreter"),
        (shutil.which("true"), "does not start as a Python"),
        (Venv(tmp_path / "empty").python, "has no torch"),
        (venv.python, "libcudart is missing"),
    ):
        with pytest.raises(BenchError, match=message):
            _ = project(python=python).environment.runtime
    with pytest.raises(BenchError, match="brings its own torch"):
        _ = project(python=venv.python, torch="2.12.0").environment.runtime
    assert cli.main(["doctor", "--python", str(tmp_path / "empty")]) == 1
    assert "problem python" in capsys.readouterr().out


def test_variables_that_affect_speed_are_described_and_secrets_are_not(venv, monkeypatch):
    for name in "OMP_NUM_THREADS", "TORCH_LOGS", "LD_PRELOAD", "TORCH_HUB_TOKEN", "EDITOR":
        monkeypatch.setenv(name, "" if name == "LD_PRELOAD" else "3")
    monkeypatch.setenv("TORCHINDUCTOR_REDIS_URL", "redis://me:se/cret@cache/0")
    monkeypatch.setenv("TORCH_WHEEL", "https://store:8/secret/torch.whl?signature=secret")
    monkeypatch.setenv("TRITON_REDIS_PASS", "secret")
    described = existing.adopt(venv.python).describe()
    assert described["python"] == sys.version.split()[0] and "gpu" not in described
    assert described["$OMP_NUM_THREADS"] == described["$TORCH_LOGS"] == "3"
    assert described["$TORCHINDUCTOR_REDIS_URL"] == "redis://cache" and "$LD_PRELOAD" in described
    assert described["$TORCH_WHEEL"] == "https://store:8" and "cret" not in str(described)
    assert not {"$TORCH_HUB_TOKEN", "$EDITOR", "$TORCHRL_BENCH_CACHE"} & set(described)


def test_a_prepared_folder_works_elsewhere_with_or_without_an_environment(
    venv, clone, index, tmp_path, monkeypatch
):
    monkeypatch.setattr(pins, "PACKAGES", {"tensordict": ["0.14.3"], "pyvers": ["0.2.3"]})
    config = '{"version": 1, "repo": "releases", "plugins": [".torchrl_bench.plugin"], %s}'
    write(tmp_path, {"asv.conf.json": config % '"matrix": {"req": {"torch": ["2.13.0"]}}'})
    monkeypatch.chdir(tmp_path)
    index.add("torch", "2.13.0", torch_files())
    index.add("tensordict", "0.14.3", requires=["pyvers", "old; python_version < '3.11'"])
    index.add("pyvers", "0.2.3")
    index.add("old", "1.0")
    first = clone.declare("tensordict>=0.14,<0.15")
    last = clone.save({"torchrl/__init__.py": "# Changed"})
    assert cli.main(["prepare", "main^..main", "kit", "--repo", str(clone.path)]) == 0
    moved = (tmp_path / "kit").rename(tmp_path / "moved kit é")
    assert (moved / "wheels" / "old-1.0-py3-none-any.whl").exists()
    for gone in clone.path, index.folder:
        shutil.rmtree(gone)
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "empty cache"))
    for chosen in {}, {"python": venv.python}:
        opened = project(offline=moved, **chosen)
        builder = opened.workbench().builder
        assert opened.history.location == str(clone.path) and builder.repo.commit("main") == last
        assert builder.build(first).tensordict == "0.14.3"
    with pytest.raises(BenchError, match=r"holds no pyvers.*`torchrl-bench prepare`"):
        monkeypatch.setitem(pins.PACKAGES, "pyvers", ["0.2.4"])
        builder.build(last)
    with pytest.raises(BenchError, match=r"holds no readable prepared\.json"):
        project(offline=tmp_path)


def test_a_cpu_runner_gets_the_cpu_build_and_a_simulator_may_fail(
    index, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(gpu, "cards", list)
    monkeypatch.setattr(managed, "_pip_has_own_sources", lambda: False)
    Index(tmp_path / "pytorch" / "cpu").add("torch", "2.13.0+cpu", torch_files("2.13.0+cpu"))
    index.add("torch", "2.13.0", torch_files(cuda="13.0"))
    index.add("dm_control", "1.0", requires=["labmaze"])
    index.add("gymnasium", "1.0")
    matrix = {"torch": "2.13.0", "dm_control": "1.0", "gymnasium": "1.0"}
    runtime = managed.Recipe(sys.executable, matrix).ensure()
    assert runtime.torch["version"] == "2.13.0+cpu" and "gymnasium" in runtime.installed
    assert "dm-control" not in runtime.installed and "dm_control==1.0 does not" in caplog.text
    # A node with a GPU that shares the cache must not be given that build.
    monkeypatch.setattr(gpu, "cards", lambda: [gpu.Card("H100", "580.1", "Default")])
    on_gpu = managed.Recipe(sys.executable, matrix)
    assert not on_gpu.is_installed
    # Nor must the build which that node installs replace this machine's.
    (runtime.path.parent / on_gpu._name).mkdir()
    monkeypatch.setattr(gpu, "cards", list)
    assert managed.Recipe(sys.executable, matrix).ensure() == runtime


def test_which_index_torch_comes_from(monkeypatch):
    def chosen(choice=None):
        return managed.Recipe(sys.executable, {"torch": "2.13.0"}, choice)._index

    monkeypatch.setattr(gpu, "cards", list)
    assert chosen() is None, "pip has a mirror"
    monkeypatch.delenv("PIP_INDEX_URL")
    assert chosen() == f"{pins.TORCH_INDEX}/cpu" and chosen("pip") is None
    assert chosen("nightly/cu130") == f"{pins.TORCH_INDEX}/nightly/cu130"
    with pytest.raises(BenchError, match="Set it to cpu"):
        chosen("cuda")
    names = [project(torch_index=choice).environment.name for choice in ("pip", "cu130")]
    assert names[0] == project().environment.name != names[1]


def test_pyenv_cannot_redirect_the_default_environment(tmp_path, monkeypatch):
    shim = tmp_path / "python{}.{}".format(*sys.version_info)
    shim.symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert project().environment.recipe.python == sys.executable


GPU_TORCH = """
    import fcntl, os, types
    cuda = types.SimpleNamespace(get_device_name=lambda: "NVIDIA H100")
    def ones(*_, **__):
        global context
        if error := os.environ.get("FAKE_ERROR"):
            raise RuntimeError(error)
        if os.environ.get("FAKE_EXCLUSIVE"):
            context = open(__file__)
            fcntl.flock(context, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return types.SimpleNamespace(add=lambda _: types.SimpleNamespace(item=int))
"""
TOO_OLD = {"FAKE_ERROR": "The NVIDIA driver on your system is too old (found version 12020)."}


@pytest.mark.parametrize(
    ("mode", "variables", "expected"),
    [
        ("Default", {}, "NVIDIA H100"),
        ("Exclusive_Process", {}, "NVIDIA H100"),  # Behind MPS.
        ("Exclusive_Process", {"FAKE_EXCLUSIVE": "1"}, BenchError("exclusive-process mode")),
        ("Default", TOO_OLD, BenchError(r"driver \(535.1\) is too old.*CUDA 13.0")),
        ("Default", {"FAKE_ERROR": "no kernel image"}, BenchError("cannot use the NVIDIA H100")),
        ("Default", TOO_OLD | {"CUDA_VISIBLE_DEVICES": "-1"}, ""),
        (None, {"FAKE_ERROR": "Found no NVIDIA driver on your system."}, ""),
    ],
)
def test_a_gpu_is_used_or_the_reason_is_given(
    venv, tmp_path, monkeypatch, mode, variables, expected
):
    answer = f"echo 'NVIDIA H100, 535.1, {mode}'" if mode else "exit 9"
    write(tmp_path, {"bin/nvidia-smi": f"#!/bin/sh\n{answer}\n"})
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", **variables}.items():
        monkeypatch.setenv(name, value)
    venv.install("torch", "2.13.0", torch_files(cuda="13.0", source=GPU_TORCH))
    runtime = existing.adopt(venv.python)
    if isinstance(expected, BenchError):
        with pytest.raises(BenchError, match=f"{expected}.*CUDA_VISIBLE_DEVICES=-1"):
            _ = runtime.has_gpu
        assert doctor._gpu(runtime).fatal
    else:
        assert runtime.gpu == expected
        assert runtime.describe().get("driver") == ("535.1" if expected else None)


@pytest.mark.parametrize(("standard", "usable"), [("17", True), ("20", False)])
def test_the_compiler_is_tried_on_the_standard_that_torch_needs(
    venv, clone, tmp_path, monkeypatch, caplog, standard, usable
):
    write(tmp_path, {"old-g++": '#!/bin/sh\ncase "$*" in *c++20*) exit 1; esac\n'})
    (tmp_path / "old-g++").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "old-g++"))
    write(venv.site, {"torch/utils/cpp_extension.py": f"flags = ['-std=c++{standard}']"})
    runtime = existing.adopt(venv.python)
    assert doctor._compiler(runtime).level == ("ok" if usable else "warning")
    if not usable:
        commit = clone.save({"torchrl/csrc/tree.cpp": ""})
        assert native.ensure(runtime, clone, commit).folder is None
        assert "cannot compile C++20" in caplog.text


def test_each_gpu_model_gets_its_own_extension(venv, clone, monkeypatch):
    monkeypatch.setattr(native, "matching_toolkit", lambda *_: "13.0")
    monkeypatch.setattr(native, "toolchain", lambda *_: native.Toolchain("c++", "20", "", ""))
    commit, runtimes = clone.save({"torchrl/csrc/tree.cu": ""}), []
    for model in "A100", "H100", "A100":
        runtimes.append(existing.adopt(venv.python))
        vars(runtimes[-1])["gpu"] = model
    monkeypatch.setattr(native.store, "folder", lambda kind, name, fill: name)
    first, other, again = (native.ensure(runtime, clone, commit).folder for runtime in runtimes)
    assert first == again != other


def test_each_compiler_gets_its_own_extension(venv, clone, tmp_path, monkeypatch):
    monkeypatch.setattr(native, "toolchain", lambda *_: native.Toolchain("c++", "20", "", ""))
    commit, runtime = clone.save({"torchrl/csrc/tree.cpp": ""}), existing.adopt(venv.python)
    monkeypatch.setattr(native.store, "folder", lambda kind, name, fill: name)
    folders = []
    for number, version in enumerate((12, 13, 12)):
        (compiler := tmp_path / f"c++{number}").write_text(f"#!/bin/sh\necho {version}")
        compiler.chmod(0o755)
        monkeypatch.setenv("CXX", str(compiler))
        folders.append(native.ensure(runtime, clone, commit).folder)
    assert folders[0] == folders[2] != folders[1]


def test_the_command_line_does_not_load_the_plugin():
    code = (
        "import sys; from torchrl_bench import cli; cli.main(['clean', '--keep', '1TB']);"
        "assert not [name for name in sys.modules if name.startswith('torchrl_bench.plugin')]"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=pins.FILE.parents[1])
