"""A suite that is an asv package which imports without a commit, as the built-in one is."""

import gc
import importlib
from pathlib import Path

from asv_runner._aux import update_sys_path
from asv_runner.discovery import disc_modules, get_benchmark_from_name

from ..serving import bytecode
from .asv_forms import AsvBenchmark
from .benchmark import Benchmark


def prepare_root(suite: str) -> None:
    update_sys_path(suite)
    bytecode.keep_of(suite)
    importlib.import_module(Path(suite).name)


def prepare_template(suite: str) -> None:
    for _ in disc_modules(Path(suite).name, ignore_import_errors=True):
        pass
    gc.freeze()


def find(suite: str, asv_id: str) -> Benchmark:
    return AsvBenchmark(get_benchmark_from_name(suite, asv_id), is_users=False)
