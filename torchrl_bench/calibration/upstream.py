"""Times TorchRL's own pytest-benchmark suite, unpacked from a release's wheel for the occasion."""

import re
import tempfile
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path

from ..base import paths, pins, shell, store
from ..environments import packages
from ..environments.builds import Subject
from ..repo import releases

RELEASE = "0.11.0"
_TOOLS = ("pytest==8.4.2", "pytest-benchmark==5.1.0")
_FILES = (
    "test_envs_benchmark.py",
    "test_objectives_benchmarks.py",
    "test_replaybuffer_benchmark.py",
)


def time_one_pass(build: Subject, ids: Iterable[str]) -> float:
    def install(into: Path) -> None:
        packages.pip_install(build.runtime, into, *_TOOLS, failure="pip could not install pytest.")

    tools = store.folder("packages", store.key(_TOOLS, build.runtime.path.name), install)
    wheel = releases.wheel(next(release for release in pins.RELEASES if release.version == RELEASE))
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(wheel) as archive:
        owners = {}
        for name in "conftest.py", *_FILES:
            source = archive.read(f"benchmarks/{name}").decode()
            Path(scratch, name).write_text(source, encoding="utf-8")
            owners.update(dict.fromkeys(re.findall(r"^def (test_\w+)", source, re.MULTILINE), name))
        tests = [f"{owners[test.partition('[')[0]]}::{test}" for test in ids]
        variables = {
            **build.runtime.variables(),
            "PYTHONPATH": f"{build.path}:{tools}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "TORCHINDUCTOR_CACHE_DIR": str(paths.cache("inductor")),
            "MUJOCO_GL": "disable",
            "OMP_NUM_THREADS": "1",
        }
        with store.measuring():
            started = time.monotonic()
            shell.run(
                build.runtime.python,
                *("-m", "pytest", "--quiet", *tests),
                cwd=Path(scratch),
                env=variables,
                failure="TorchRL's own suite failed.",
            )
            return time.monotonic() - started
