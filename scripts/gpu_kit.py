"""Makes a folder with which a GPU node can be accepted, without asv or a package index.

    python scripts/gpu_kit.py KIT --python-version 3.12

On the node, `sh KIT/accept.sh PYTHON` installs the tool in TMPDIR, and runs accept_gpu.py.
"""

import argparse
import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import tomli

from torchrl_bench.base import paths, shell

_RELEASE = "v0.15.0"
_COPIED = ("torchrl_bench", "benchmarks", "scripts", "tests/checks")
_FILES = ("asv.conf.json", "tests/workload_checks.py")
_UNUSED = ("numpy-*", "pytest*", "py_cpuinfo*", "pluggy-*", "iniconfig-*", "virtualenv-*")
"""The node has NumPy. The others serve users' tests, and installing torch."""
_ACCEPT = """#!/bin/sh
# sh accept.sh [PYTHON [OPTIONS of accept_gpu.py]]
set -e
kit=$(cd "$(dirname "$0")" && pwd)
python=${1:-python3}
[ $# = 0 ] || shift
found=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
if [ "$found" != VERSION ]; then
    echo "This kit is for Python VERSION. Make one with --python-version $found." >&2
    exit 2
fi
tool=${TMPDIR:-/tmp}/torchrl-bench-tool-$(id -u)-$(echo "$kit $python" | cksum | cut -d' ' -f1)
if [ ! -O "$tool/ready" ]; then
    rm -rf "$tool"
    mkdir -m 700 "$tool"
    "$python" -m venv --without-pip "$tool"
    "$tool/bin/python" "$(echo "$kit"/tool/pip-*.whl)/pip" install -q --no-index --no-deps \\
        "$kit"/tool/*.whl
    "$python" -c 'import numpy; print(numpy.__path__[0][:-6])' \\
        > "$tool/lib/pythonVERSION/site-packages/node.pth"
    echo "$kit/project" >> "$tool/lib/pythonVERSION/site-packages/node.pth"
    touch "$tool/ready"
fi
exec "$tool/bin/python" "$kit/project/scripts/accept_gpu.py" \\
    --offline "$kit/prepared" --python "$python" "$@"
"""


def _drop_tests(wheel: Path) -> None:
    """SciPy's take a sixth of the kit."""
    with (
        zipfile.ZipFile(io.BytesIO(wheel.read_bytes())) as whole,
        zipfile.ZipFile(wheel, "w") as smaller,
    ):
        for entry in whole.infolist():
            if "/tests/" not in entry.filename:
                smaller.writestr(entry, whole.read(entry))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path, help="a new folder")
    parser.add_argument("--python-version", required=True, help="the node's, such as 3.12")
    args = parser.parse_args()
    kit, version = args.kit, args.python_version
    if kit.exists():
        parser.error(f"{kit} exists. Name a new folder.")
    for name in _COPIED:
        bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(paths.PROJECT / name, kit / "project" / name, ignore=bytecode)
    for name in _FILES:
        shutil.copy(paths.PROJECT / name, kit / "project" / name)
    needed = tomli.loads((paths.PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    download = "download", "-q", "--only-binary=:all:", f"--python-version={version}"
    # Later ones refuse NumPy 1.26, which GPU images still have.
    pip = *shell.python_module(sys.executable, "pip"), *download, "scipy<1.16"
    subprocess.run([*pip, f"--dest={kit}/tool", *needed], check=True)
    prepare = "prepare", "--repo=releases", f"{_RELEASE}^!", kit / "prepared", "--without-torch"
    subprocess.run([*shell.python_module(sys.executable, "torchrl_bench"), *prepare], check=True)
    unused = [file for pattern in _UNUSED for file in (kit / "tool").glob(pattern)]
    for_node = f"-cp{version.replace('.', '')}-", "-none-", "-abi3-"
    wheels = (kit / "prepared").glob("*/*.whl")
    for file in *unused, *(w for w in wheels if not any(tag in w.name for tag in for_node)):
        file.unlink()
    _drop_tests(next((kit / "tool").glob("scipy-*")))
    (kit / "accept.sh").write_text(_ACCEPT.replace("VERSION", version))
    size = sum(file.stat().st_size for file in kit.rglob("*") if file.is_file()) / 1e6
    print(f"{kit} holds {size:.0f} MB. On the node: sh {kit.name}/accept.sh PYTHON")


if __name__ == "__main__":
    main()
