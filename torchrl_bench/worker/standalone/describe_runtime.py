"""Prints what this interpreter's environment holds, as JSON.

It needs only the standard library and imports no torch, so it is quick enough for every command.
"""

import hashlib
import json
import platform
import re
import runpy
import sys
import sysconfig
from importlib import metadata, util
from pathlib import Path


def _folder(package: str) -> Path | None:
    spec = util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def _own_build(package: str) -> str:
    """A digest of a package's files, or "" for an index's wheel, whose version identifies it."""
    folder = _folder(package)
    if not folder:
        return ""
    for found in metadata.distributions(name=package, path=[str(folder.parent)]):
        installer = (found.read_text("INSTALLER") or "").strip()
        if installer in ("pip", "uv") and not found.read_text("direct_url.json"):
            return ""
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".py", ".so") and file.is_file():
            digest.update(
                file.read_bytes() if file.suffix == ".py" else b"%d" % file.stat().st_size
            )
    return digest.hexdigest()[:16]


def _torch(folder: Path) -> dict[str, str]:
    version = runpy.run_path(str(folder / "version.py"))
    facts = {
        "version": version["__version__"],
        "revision": version.get("git_version", ""),
        "cuda": version.get("cuda") or "",
    }
    return {**facts, "build": build} if (build := _own_build("torch")) else facts


def _cxx_standard(torch: Path | None) -> str:
    """The C++ standard with which torch compiles extensions."""
    source = torch and torch / "utils" / "cpp_extension.py"
    text = source.read_text(encoding="utf-8") if source and source.is_file() else ""
    return str(max(re.findall(r"-std=c\+\+(\d\d)", text), default="20"))


def describe() -> dict[str, dict[str, str]]:
    installed: dict[str, str] = {}
    for distribution in metadata.distributions():
        fields = distribution.metadata
        if "Name" in fields and "Version" in fields:
            # The first on the path is the one that is imported.
            installed.setdefault(re.sub(r"[-_.]+", "-", fields["Name"]).lower(), fields["Version"])
    torch = _folder("torch")
    return {
        "installed": installed,
        "markers": {
            "python_version": "{}.{}".format(*sys.version_info),
            "python_full_version": platform.python_version(),
            "platform_machine": platform.machine(),
            "platform_python_implementation": platform.python_implementation(),
        },
        "python": {
            "build": sys.version,
            "abiflags": sys.abiflags,
            "include": sysconfig.get_path("include", "posix_prefix"),
            "cxx_standard": _cxx_standard(torch),
        },
        "torch": _torch(torch) if torch else {},
        "tensordict": {"build": _own_build("tensordict")},
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
