"""Times TorchRL's own benchmark suite, on the tests that `calibrate --only speed` gates.

It unpacks the suite from a release's wheel. A comparison of two commits takes two such passes.
"""

import re
import tempfile
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path

from torchrl_bench.base import paths, pins, settings, shell, store
from torchrl_bench.calibration import cases
from torchrl_bench.environments import packages
from torchrl_bench.environments.builds import Subject
from torchrl_bench.project import Project
from torchrl_bench.repo import releases
from torchrl_bench.suite import catalog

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
    wheel = releases.wheel(
        next(release for release in pins.RELEASES if release.version == cases.CORE_RELEASE)
    )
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


if __name__ == "__main__":
    source, core = releases.repository(), cases.upstream_core(catalog.load(paths.SUITE))
    builder = Project.open(settings.current()).environment.builder(source)
    subject = builder.build(source.commit(cases.CORE_RELEASE))
    # Fills the compiler's cache.
    time_one_pass(subject, [test for test, name in core.items() if "compiled" in name])
    print(f"One pass takes {time_one_pass(subject, core):.0f} s")
