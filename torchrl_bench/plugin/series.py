"""Opens this machine's paired series, and writes what asv needs beside it."""

import json
from pathlib import Path
from typing import Any

from asv.machine import Machine

from ..base import settings, store
from ..history.stored import Series
from ..project import config
from ..suite import catalog
from . import machine
from .environment import SharedTorch


def open_series(conf: Any, env: SharedTorch) -> Series:
    name = machine.checked(settings.current().machine or Machine.get_unique_machine_name())
    description = {**Machine.get_defaults(), "machine": name}
    # Ratios differ between processors, and hosted runners change theirs under one name.
    hardware = store.key([description[key] for key in ("arch", "cpu", "num_cpu")], env.runtime.gpu)
    params = {**description, "python": env.python, **env.requirements, "hardware": hardware[:6]}
    folder = Path(conf.results_dir, name)
    series = Series(folder, f"{env.name}-paired-{hardware[:6]}", params, env.env_vars)
    if not (folder / "machine.json").exists():
        store.write(folder / "machine.json", json.dumps({**description, "version": 1}, indent=4))
    list_benchmarks(Path(conf.results_dir), config.suite(conf))
    return series


def list_benchmarks(results: Path, suite: Path) -> None:
    listed = {entry["name"]: entry for entry in catalog.as_asv_discovers(suite)}
    text = json.dumps({**listed, "version": 2}, indent=4, sort_keys=True)
    store.write(results / "benchmarks.json", text)
