"""Lends the tool's own pytest, or what asv needs, to benchmark processes."""

from importlib import util
from pathlib import Path

_LENT = {
    "asv": ("pympler",),
    "pytest": (
        *("pytest", "_pytest", "py", "pluggy", "iniconfig", "pygments", "pytest_benchmark"),
        *("cpuinfo", "exceptiongroup", "tomli", "typing_extensions"),
    ),
    "script": (),
}
"""Pure Python packages of the tool's. A benchmark process takes those that it lacks."""


def lend(kind: str, folder: Path) -> None:
    folder.mkdir()
    for name in _LENT[kind]:
        spec = util.find_spec(name)
        assert spec and spec.origin
        source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        (folder / source.name).symlink_to(source)
