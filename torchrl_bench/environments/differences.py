"""How the environments of two subjects differ."""

from dataclasses import dataclass

from .builds import Subject

_FIRST = ("torch", "tensordict", "python", "numpy", "gpu")
# torchrl is what is being compared, and the others never run in a benchmark.
_LEFT_OUT = ("torchrl", "pip", "wheel", "ninja")


@dataclass(frozen=True)
class Difference:
    name: str
    """A package, `python` or `gpu`."""
    base: str | None
    head: str | None
    """The version on each side, or None if that side lacks it."""


def between(base: Subject, head: Subject) -> tuple[Difference, ...]:
    """Each package whose version or source differs. torch and tensordict come first."""
    versions, sources = (_versions(base), _versions(head)), (_sources(base), _sources(head))
    found = []
    for name in dict.fromkeys([*_FIRST, *sorted(versions[0] | versions[1])]):
        before, after = (side.get(name) for side in versions)
        old, new = (side.get(name) or "release" for side in sources)
        if before == after and old != new:
            before, after = f"{before} ({old})", f"{after} ({new})"
        if before != after and name not in _LEFT_OUT:
            found.append(Difference(name, before, after))
    return tuple(found)


def _versions(subject: Subject) -> dict[str, str]:
    runtime = subject.runtime
    return {
        **runtime.installed,
        **{name: package.version for name, package in subject.packages.items()},
        "torch": runtime.torch["version"],
        "tensordict": subject.tensordict,
        "python": runtime.markers["python_full_version"],
        **({"gpu": runtime.gpu} if runtime.gpu else {}),
    }


def _sources(subject: Subject) -> dict[str, str]:
    """For torch and tensordict, what tells two builds of one version apart. Empty for a release."""
    facts, own = subject.runtime.facts, subject.packages.get("tensordict")
    cuda = facts["torch"]["cuda"] and f"CUDA {facts['torch']['cuda']}"
    return {
        "torch": " ".join(filter(None, [cuda, facts["torch"].get("build")])),
        "tensordict": own.source if own else facts.get("tensordict", {}).get("build", ""),
    }
