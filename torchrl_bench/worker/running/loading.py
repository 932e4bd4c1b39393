"""The imports that precede a case: first what all commits share, then one commit's build."""

import contextlib
import gc
import importlib
import os
import sys
from importlib import metadata
from pathlib import Path

from asv_runner.benchmarks import _base

from ..instruments.clock import Stopwatch
from ..kinds import suites
from ..standalone import overlay

_SHARED = ("torch", "torch._dynamo", "numpy", "dm_control.suite", "gymnasium")
# A fixed list, so that a new benchmark's imports do not move every `peakmem_` figure.
_SUBPACKAGES = ("data", "envs", "modules", "objectives", "collectors")
_COMPILER = (
    "torch._inductor.compile_fx",
    "sympy.tensor.tensor",
    "torch.distributed.tensor.experimental",
)
_RECORDED = ("dm_control", "mujoco", "gymnasium", "ale-py", "safetensors", "transformers")

_tensordict_from = ""


def torch_alone(suite: str) -> None:
    # Nothing imported here is garbage, and a collection would touch every shared page.
    gc.disable()
    suites.of(suite).prepare_root(suite)
    # A broken torch fails again, with its message, in the import of a build.
    with contextlib.suppress(Exception):
        importlib.import_module("torch")


def shared() -> None:
    """Imports the libraries that all commits share. Call it after `torch_alone`."""
    for module in _SHARED:
        # A broken simulator fails again, with its message, in the cases that need it.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    gc.freeze()


def tensordict_of(folder: str) -> float:
    """Imports a build's tensordict for all builds with the same packages. Returns the seconds."""
    global _tensordict_from
    search_path = os.environ.get("PYTHONPATH")
    overlay.activate(folder)
    reading = Stopwatch(True).time(lambda: lambda: import_from(folder, "tensordict"), 1)
    if "torchrl" in sys.modules:
        raise ImportError("This tensordict imports TorchRL.")
    # The rest of this build must stay out of the other side's reach.
    sys.path.remove(folder)
    del os.environ["PYTHONPATH"]
    os.environ.update({"PYTHONPATH": search_path} if search_path else {})
    _tensordict_from = folder
    return reading.seconds


def import_from(folder: str, name: str) -> None:
    module = importlib.import_module(name)
    # A build has no tensordict where an existing environment's fits.
    from_build = name == "torchrl" or Path(folder, name).is_dir()
    if from_build and not Path(module.__file__ or "").is_relative_to(folder):
        raise ImportError(
            f"{name} came from {module.__file__}, not from the commit's build, {folder}"
        )


def build(folder: str) -> dict[str, str]:
    """Imports the build, and returns the versions in use."""
    overlay.activate(folder)
    versions = {}
    for name, place in ("tensordict", _tensordict_from or folder), ("torchrl", folder):
        import_from(place, name)
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = metadata.version(f"{name}-nightly")
    for name in _SUBPACKAGES:
        # What fails here fails again, with its message, in the cases that need it.
        with contextlib.suppress(Exception):
            importlib.import_module(f"torchrl.{name}")
    gc.freeze()
    gc.enable()
    for name in "torch", "numpy":
        versions[name] = str(sys.modules[name].__version__)
    for name in _RECORDED:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def whole_suite(suite: str) -> None:
    # Each process would tokenise its case's source, for a version that only the listing uses.
    _base.get_source_code = lambda _: ""
    suites.of(suite).prepare_template(suite)


def imported() -> frozenset[str]:
    return frozenset(sys.modules)


def compiler() -> None:
    """Initialises torch's compiler before forking, which saves each process some ten seconds.

    These are torch's internals. If they have moved, each process initialises the compiler itself.
    """
    with contextlib.suppress(ImportError, AttributeError):
        importlib.import_module("torch._inductor.codecache").torch_key()
        importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
        for module in _COMPILER:
            importlib.import_module(module)
        importlib.import_module("torch._dynamo").list_backends()
        importlib.import_module("torch._inductor.codegen.common").init_backend_registration()
    gc.freeze()
