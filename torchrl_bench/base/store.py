"""Immutable cache folders: keyed by content, and renamed into place when complete.

A folder that is found damaged is made again.
"""

import gzip
import hashlib
import json
import logging
import os
import shutil
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from . import paths, queueing, scratch, seals, settings, usage

# process/head_start.py needs this module before it can start importing torch, so libraries are
# imported only where they are used.
if TYPE_CHECKING:
    from pydantic import TypeAdapter

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_SECONDS_BETWEEN_COUNTS = 600
"""Growing folders are sized this seldom, since sizing them takes tenths of a second."""
_checked_runtimes: set[Path] = set()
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
    from filelock import FileLock, Timeout

    path = paths.cache("locks", f"{name}.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    with _of_threads.setdefault(name, threading.Lock()):
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another process that is %s", waiting_for)
            held = lock.acquire()
        with held:
            yield


def folder(kind: str, name: str, fill: Callable[[Path], object]) -> Path:
    """The cache folder `kind/name`. Calls `fill` to write it if it is missing or damaged."""
    final, seal = paths.cache(kind, name), paths.cache("seals", kind, name)
    usage.hold(kind, name)
    if _is_whole(final, seal, kind):
        return final
    with locked(f"{kind}-{name}", f"making {final}"):
        if not _is_whole(final, seal, kind):
            staging = usage.staging(final)
            shutil.rmtree(staging, ignore_errors=True)
            if final.is_dir():
                log.warning("%s was changed after it was installed; installing it again", final)
                shutil.rmtree(final.rename(staging))
            staging.mkdir(parents=True)
            try:
                fill(staging)
                if kind not in usage.GROWING:
                    write(seal, seals.of(staging, kind))
                staging.rename(final)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    usage.trim(settings.current().cache_size, _SECONDS_BETWEEN_COUNTS)
    return final


def _is_whole(final: Path, seal: Path, kind: str) -> bool:
    if not final.is_dir() or kind in usage.GROWING or final in _checked_runtimes:
        return final.is_dir()
    if not seal.exists():
        write(seal, seals.of(final, kind))
    whole = seals.holds(seal.read_bytes(), final, kind)
    if whole and kind == "runtimes":
        _checked_runtimes.add(final)
    return whole


def save(file: Path, adapter: "TypeAdapter[_T]", value: _T) -> None:
    """Writes a value to a cache file as gzipped JSON. gzip's checksum reveals damage."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as partial:
        partial.write_bytes(gzip.compress(adapter.dump_json(value), 1))


def load(file: Path, adapter: "TypeAdapter[_T]") -> _T | None:
    """The value that `save` wrote, or None if the file is missing or damaged."""
    with suppress(OSError, EOFError, ValueError, zlib.error):
        return adapter.validate_json(gzip.decompress(file.read_bytes()))
    return None


def write(file: Path, text: str) -> None:
    """Writes atomically: a kill or a full disk leaves the old file whole."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which then replaces `file` atomically."""
    target = file.resolve()
    partial = target.with_name(f".{target.name}.{threading.get_native_id()}.partial")
    try:
        yield partial
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename, error.filename2 = str(file), None
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def measuring() -> Iterator[None]:
    """Lets one command measure at a time, in order of arrival, so that timings are undisturbed."""
    scratch.remove_abandoned()
    with queueing.turn(paths.cache("locks", f"measuring-{_kernel_id()}"), "measuring"):
        yield


def _kernel_id() -> str:
    """Tells apart the nodes of a cluster, which may share a cache."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text().strip() if boot_id.exists() else os.uname().nodename
