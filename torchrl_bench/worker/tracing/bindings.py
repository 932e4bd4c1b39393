"""Imports a build, and records what that did: what each name is bound to, and what was patched."""

import contextlib
import gc
import importlib
import os
import sys
import threading
from collections import Counter, defaultdict
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from ..graph_hash import short
from ..places import qualified_name
from ..running import loading
from ..serving import server
from ..standalone import overlay
from . import import_effects, trace_hook
from .digests import Digester, arguments_of, attributes, members

_Snapshot = dict[str, tuple[dict[str, Any], dict[str, dict[Any, Any]]]]
"""By module or class of another library: a copy of its names, and of its containers."""
_OF_EVERY_MODULE = {
    *("__name__", "__package__", "__loader__", "__spec__", "__path__", "__file__", "__cached__"),
    *("__builtins__", "__warningregistry__", "__conditional_annotations__", "__annotate__"),
}

ALIAS = "sys.modules:"
"""The prefix of a key in `Bindings` that stands for an alias in `sys.modules`."""

_DEFINITIONS = (type, FunctionType, ModuleType)
_PATCHABLE = (dict, list, set)
_WITH_REGISTRIES = ("torch", "tensordict", "numpy", "copyreg")
_TORCH_CONFIGS = ("torch._dynamo.config", "torch._inductor.config")
_TORCH_SETTINGS = (
    *("get_num_threads", "get_num_interop_threads", "get_default_dtype", "get_default_device"),
    *("get_float32_matmul_precision", "get_deterministic_debug_mode", "is_grad_enabled"),
    *("is_anomaly_enabled", "is_warn_always_enabled", "is_inference_mode_enabled"),
)


class Request(NamedTuple):
    build: str
    suite: str
    extension: str
    """The digest of the native extension."""
    modules: list[str]
    """The names of all of TorchRL's modules."""
    namesakes: set[str]
    """The qualified names that two or more of TorchRL's functions and classes share."""
    effects: dict[str, list[import_effects.Statement]]
    """The statements that may act on another library, by the path of their file in TorchRL."""


class Bindings(NamedTuple):
    values: dict[str, str]
    """A digest for each `module:name` of TorchRL and the suite."""
    methods: dict[str, str]
    """By the same keys, a digest that also covers classes' method names and registry entries."""
    prose: dict[str, str]
    """By the same keys, a digest that also covers docstrings and annotations."""
    functions: dict[str, str]
    """A digest of each function's defaults, by `file:qualified name`."""
    effects: dict[str, str]
    """The place of each statement that acted on another library, by a digest of its inputs."""
    patches: dict[str, str]
    """What the import replaced in other libraries, and the settings that it changed."""
    registries: dict[str, str]
    """The dicts, lists, sets and tuples of other libraries that the import added to."""
    variables: list[str]
    """The environment variables that the import read."""
    modules: list[str]
    """The modules of TorchRL and the suite that are loaded before any case."""
    importable: list[str]
    unimportable: dict[str, str]
    """The error of each module of TorchRL that does not import."""


def record(request: Request) -> Bindings:
    build, packages = request.build, ("torchrl", Path(request.suite).name)
    overlay.activate(build)
    variables, effects = set[str](), import_effects.Effects(request.effects)
    with trace_hook.watching_variables(variables.add):
        importlib.import_module("tensordict")
    before = {name: (own, _containers(own)) for name, own in _namespaces(packages).items()}
    foreign = _names_by_id(before)

    def new_digester() -> Digester:
        return Digester(build, packages, request.extension, request.namesakes, foreign)

    settings = _settings(build, new_digester())
    with trace_hook.watching_variables(variables.add), effects.following():
        loading.build(build)
        loading.whole_suite(request.suite)
    gc.disable()
    digester, after = new_digester(), _namespaces(packages)
    found = Bindings({}, {}, {}, {}, {}, {}, {}, [], [], [], {})
    modules = {
        name: module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in packages and isinstance(module, ModuleType)
    }
    found.modules.extend(modules)
    _add_aliases(found, digester, set(request.modules))
    bound = {(n, id(value)) for module in modules.values() for n, value in members(module).items()}
    ambiguous = {name for name, count in Counter(n for n, _ in bound).items() if count > 1}
    for name, module in modules.items():
        _add(found, digester, f"{name}:", module, ambiguous)
    found.functions.update(_functions(build, digester))
    found.effects.update(effects.outside(digester, _shared(after)))
    _add_patches(found, digester, before, after, f"{build}/torchrl/")
    found.patches.update(_settings(build, digester).items() - settings.items())
    with trace_hook.watching_variables(variables.add):
        for name in request.modules:
            try:
                importlib.import_module(name)
                found.importable.append(name)
            except BaseException as error:
                found.unimportable[name] = server.describe(error)
    return found._replace(variables=sorted(variables))


def _add(found: Bindings, digester: Digester, prefix: str, owner: Any, ambiguous: set[str]) -> None:
    """Adds the digests of what a module or class defines.

    An object is identified by its bare name, so that it can move, unless that name is `ambiguous`.
    """
    for name, value in members(owner).items():
        key, is_class = prefix + name, issubclass(type(value), type)
        is_home = is_class and f"{value.__module__}:{value.__qualname__}" == key
        if is_home or (isinstance(owner, ModuleType) and name not in _OF_EVERY_MODULE):
            found.values[key] = digester.of(value, key if name in ambiguous else name)
            found.methods[key] = digester.with_methods(value)
            found.prose[key] = digester.with_prose(value)
        if is_home:
            _add(found, digester, f"{key}.", value, ambiguous)


def _add_aliases(found: Bindings, digester: Digester, files: set[str]) -> None:
    """Adds the names under `torchrl.` that code put into `sys.modules` directly."""
    for name, module in sorted(sys.modules.items()):
        spec = attributes(module).get("__spec__")
        if name.startswith("torchrl.") and getattr(spec, "name", None) != name:
            if name in files or not isinstance(module, ModuleType):
                # No trace shows who would have imported the module that it hides.
                found.patches[ALIAS + name] = digester.of(module)
            else:
                found.values[ALIAS + name] = digester.of(module)


def _functions(build: str, digester: Digester) -> dict[str, str]:
    """Digests every live function of TorchRL, since one may be reachable only from a registry."""
    gc.unfreeze()
    found = defaultdict(list)
    for function in [value for value in gc.get_objects() if type(value) is FunctionType]:
        if digester.is_def(function):
            file = function.__code__.co_filename.removeprefix(f"{build}/")
            found[f"{file}:{qualified_name(function.__code__)}"].append(function)

    def digest(function: FunctionType) -> str:
        return digester.of((function, arguments_of(function)[:2]), function.__qualname__)

    return {key: short(sorted(map(digest, found[key]))) for key in sorted(found)}


def _names_by_id(namespaces: _Snapshot) -> dict[int, str]:
    found: dict[int, str] = {}
    for prefix, (own, _) in namespaces.items():
        found.update(zip(map(id, own.values()), map(prefix.__add__, own), strict=True))
    return found


def _shared(namespaces: dict[str, dict[str, Any]]) -> set[int]:
    """The ids of the data that other libraries name, and of its contents two levels down."""
    level = [value for namespace in namespaces.values() for value in namespace.values()]
    found = set[int]()
    for _ in range(2):
        # Each object is visited once, though many modules name it, as all do the built-ins.
        new = {id(v): v for v in level if not issubclass(type(v), _DEFINITIONS)}
        level = gc.get_referents(*(new[key] for key in new.keys() - found))
        found.update(new)
    return found.union(map(id, level))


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


def _add_patches(
    found: Bindings,
    digester: Digester,
    before: _Snapshot,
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
    """Records a registry that grew. An entry for a TorchRL class affects only the class's users."""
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
    """Whether it is a generated base of a TorchRL class, such as `TensorClass["nocast"]`."""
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
