"""Lends the tool's own pytest to benchmark processes, through worker/kinds/borrowing.py."""

from importlib import util
from pathlib import Path

_LENT = {
    "": ("pytest_benchmark", "cpuinfo", "exceptiongroup", "tomli", "typing_extensions"),
    "with-pytest": ("pytest", "_pytest", "py", "pluggy", "iniconfig", "pygments"),
}


def lend(kind: str, folder: Path) -> None:
    folder.mkdir()
    for place, names in _LENT.items() if kind == "pytest" else ():
        (folder / place).mkdir(exist_ok=True)
        for name in names:
            _link(name, folder / place)


def _link(name: str, folder: Path) -> None:
    """Links a package without its .so files: a compiled tomli needs a library outside it."""
    spec = util.find_spec(name)
    assert spec and spec.origin
    sources = [Path(spec.origin)]
    if spec.submodule_search_locations:
        (folder := folder / name).mkdir()
        sources = [entry for entry in sources[0].parent.iterdir() if entry.suffix != ".so"]
    for source in sources:
        (folder / source.name).symlink_to(source)
