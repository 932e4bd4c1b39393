"""Immutable cache folders: keyed by content, and renamed into place when complete."""

import hashlib
import json
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from . import paths, queueing, settings, usage

log = logging.getLogger(__name__)

_of_threads: dict[str, threading.Lock] = {}


def key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def digest(root: Path, files: Iterable[Path]) -> str:
    """A key for the names and bytes of some files under `root`."""
    return key(
        [
            (str(file.relative_to(root)), hashlib.sha256(file.read_bytes()).hexdigest())
            for file in sorted(files)
            if file.is_file()
        ]
    )


@contextmanager
def locked(name: str, waiting_for: str) -> Iterator[None]:
    path = paths.cache("locks", f"{name}.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    with _of_threads.setdefault(name, threading.Lock()):
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another process that is %s", waiting_for)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def folder(kind: str, name: str, fill: Callable[[Path], object]) -> Path:
    """The cache folder `kind/name`, which `fill` writes if it is not there yet."""
    final = paths.cache(kind, name)
    usage.hold(kind, name)
    if final.is_dir():
        return final
    with locked(f"{kind}-{name}", f"making {final}"):
        if not final.is_dir():
            staging = usage.staging(final)
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            try:
                fill(staging)
                staging.rename(final)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    usage.trim(settings.current().cache_size)
    return final


def write(file: Path, text: str) -> None:
    """Writes atomically: a kill or a full disk leaves the old file whole."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write, which then takes the place of `file`."""
    target = file.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def measuring() -> Iterator[None]:
    """Lets one command measure at a time, in order of arrival, so that timings are undisturbed."""
    with queueing.turn(paths.cache("locks", f"measuring-{_kernel_id()}"), "measuring"):
        yield


def _kernel_id() -> str:
    """Tells apart the nodes of a cluster, which may share a cache."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
