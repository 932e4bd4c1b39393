"""Imports a build, and records what that did: what each name is bound to, and what was patched."""

import contextlib
import gc
import importlib
import os
import sys
import threading
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from . import digests, loading, overlay, server
from .digests import Digester, members, short

_PATCHABLE = (dict, list, set)
_WITH_REGISTRIES = ("torch", "tensordict", "numpy", "copyreg")
_TORCH_CONFIGS = ("torch._dynamo.config", "torch._inductor.config")
_TORCH_SETTINGS = (
    *("get_num_threads", "get_num_interop_threads", "get_default_dtype", "get_default_device"),
    *("get_float32_matmul_precision", "get_deterministic_debug_mode", "is_grad_enabled"),
    *("is_anomaly_enabled", "is_warn_always_enabled", "is_inference_mode_enabled"),
)


class Bindings(NamedTuple):
    values: dict[str, str]
    """A digest for each `module:name` of TorchRL and the suite."""
    functions: dict[str, str]
    """For each `module:qualified name` of a function: its defaults, decorators and closure."""
    lines: dict[str, int]
    """For the same: its first line, which tells two definitions of one name apart."""
    homes: dict[str, str]
    """For each `module:name` of a function or class: its own `module:qualified name`."""
    methods: dict[str, str]
    """For each `module:qualified name` of a class: its methods' names and its registries."""
    patches: dict[str, str]
    """What the import replaced in other libraries, and the settings that it changed."""
    registries: dict[str, str]
    """The dicts, lists, sets and tuples of other libraries that it added to."""
    modules: list[str]
    """Those that are loaded before any case."""
    importable: list[str]
    unimportable: dict[str, str]
    """The error of each module of TorchRL that does not import."""


def record(build: str, suite: str, extension: str, modules: list[str]) -> Bindings:
    """`extension` is the digest of the native extension. `modules` are all of TorchRL's."""
    overlay.activate(build)
    importlib.import_module("tensordict")
    packages = "torchrl", Path(suite).name
    digester = Digester(build, packages, extension)
    settings = _settings(build, digester)
    before = {name: (own, _containers(own)) for name, own in _namespaces(packages).items()}
    loading.build(build)
    loading.whole_suite(suite)
    gc.disable()
    found = Bindings({}, {}, {}, {}, {}, {}, {}, [], [], {})
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in packages and isinstance(module, ModuleType):
            _add(found, digester, f"{name}:", module, name)
            found.modules.append(name)
    _add_effects(found, digester, before, _namespaces(packages), f"{build}/torchrl/")
    found.patches.update(_settings(build, digester).items() - settings.items())
    for name in modules:
        try:
            importlib.import_module(name)
            found.importable.append(name)
        except BaseException as error:
            found.unimportable[name] = server.describe(error)
    return found


def _add(found: Bindings, digester: Digester, prefix: str, owner: Any, module: str) -> None:
    for name, value in members(owner).items():
        if isinstance(owner, ModuleType):
            if name.startswith("__") and name not in ("__getattr__", "__version__"):
                continue
            found.values[prefix + name] = digester.of_binding(name, value)
            defined: Any = value if issubclass(type(value), type) else digests.function_in(value)
            if defined is not None and str(defined.__module__).startswith("torchrl"):
                found.homes[prefix + name] = f"{defined.__module__}:{defined.__qualname__}"
        if function := digests.function_in(value):
            if function.__module__ == module:
                found.functions[prefix + name] = digester.of(value)
                found.lines[prefix + name] = function.__code__.co_firstlineno
        elif issubclass(type(value), type) and f"{value.__module__}:{value.__qualname__}" == (
            key := prefix + name
        ):
            found.values[key] = digester.shape(value)
            found.methods[key] = short(sorted(members(value)))
            _add(found, digester, f"{key}.", value, module)


def _namespaces(own_packages: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """A copy of what each module of other libraries defines, and each of their classes."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in (*own_packages, "torchrl_bench", "asv_runner", "__main__"):
            continue
        if isinstance(module, ModuleType):
            own = found[f"{name}:"] = dict(object.__getattribute__(module, "__dict__"))
            for key, value in own.items():
                if issubclass(type(value), type) and vars(value).get("__module__", name) == name:
                    found[f"{name}:{key}."] = dict(vars(value))
    return found


def _containers(namespace: dict[str, Any]) -> dict[str, dict[Any, Any]]:
    """A copy of each dict, and for each list or set a dict of its size."""
    return {
        name: dict.copy(value)
        if issubclass(type(value), dict)
        else dict.fromkeys(range(len(value)))
        for name, value in namespace.items()
        if issubclass(type(value), _PATCHABLE)
    }


def _add_effects(
    found: Bindings,
    digester: Digester,
    before: dict[str, tuple[dict[str, Any], dict[str, dict[Any, Any]]]],
    after: dict[str, dict[str, Any]],
    package: str,
) -> None:
    for prefix, namespace in sorted(after.items()):
        old, containers = before.get(prefix, ({}, {}))
        for name, value in namespace.items():
            if name not in old:
                if type(value) is FunctionType and value.__code__.co_filename.startswith(package):
                    found.patches[f"{prefix}{name}"] = digester.of(value)
            elif _is_longer_tuple(old[name], value):
                _add_registry(found, f"{prefix}{name}", value, len(old[name]))
            elif old[name] is not value:
                found.patches[f"{prefix}{name}"] = digester.of(value)
        if prefix.partition(":")[0].partition(".")[0] in _WITH_REGISTRIES:
            for name, now in _containers(namespace).items():
                was = containers.get(name, now)
                if len(now) != len(was):
                    _add_registry(found, f"{prefix}{name}", namespace[name], len(was))
                if replaced := [key for key in was if now.get(key, was[key]) is not was[key]]:
                    found.registries[f"{prefix}{name}[]"] = short(
                        sorted(map(digester.of, replaced))
                    )


def _add_registry(found: Bindings, name: str, entries: Any, size_before: int) -> None:
    """An entry for one of TorchRL's classes concerns only the users of that class."""
    others = len(entries)
    for entry in [entry for entry in entries if issubclass(type(entry), type)]:
        if (key := f"{entry.__module__}:{entry.__qualname__}") in found.methods:
            found.methods[key] = short(found.methods[key], name)
            others -= 1
        elif _is_made_for_torchrl(entry):
            others -= 1
    if others != size_before:
        found.registries[name] = str(others)


def _is_made_for_torchrl(kind: type) -> bool:
    """Whether it is a base with no name of its own, such as `TensorClass["nocast"]`."""
    named = kind.__name__ in getattr(sys.modules.get(kind.__module__), "__dict__", ())
    subclasses: list[type] = type.__subclasses__(kind)
    return not named and any(sub.__module__.startswith("torchrl") for sub in subclasses)


def _is_longer_tuple(old: Any, new: Any) -> bool:
    both = type(old) is tuple and type(new) is tuple
    return both and set(map(id, old)) < set(map(id, new))


def _settings(build: str, digester: Digester) -> dict[str, str]:
    torch = sys.modules["torch"]
    readers = {f"torch.{name}": getattr(torch, name, None) for name in _TORCH_SETTINGS}
    for name in dir(native := getattr(torch, "_C", None)):
        if name.startswith("_get_") and name.endswith(("_enabled", "_benchmark", "_tf32")):
            readers[f"torch._C.{name}"] = getattr(native, name)
    readers |= {
        f"{reader.__module__}.{reader.__name__}": reader
        for reader in (
            *(gc.get_threshold, gc.get_debug, sys.getswitchinterval),
            *(sys.gettrace, sys.getprofile, threading.active_count),
        )
    }
    found = {f"${name}": value.replace(build, "") for name, value in os.environ.items()}
    for name, read in readers.items():
        with contextlib.suppress(TypeError, RuntimeError):
            found[name] = repr(read()).replace(build, "")  # type: ignore[misc]
    for name in _TORCH_CONFIGS:
        with contextlib.suppress(ImportError):
            options = importlib.import_module(name).get_config_copy()
            found |= {f"{name}.{key}": digester.of(value) for key, value in options.items()}
    return found
