"""Keeps the bytecode of some folders in the cache, since nothing may write beside their sources.

`sys.pycache_prefix` would do that for every folder, and so hide the bytecode that torch has.
"""

import contextlib
import hashlib
import marshal
import os
import sys
import zlib
from importlib import machinery, util
from pathlib import Path
from types import CodeType
from typing import Any

_cache: Path


class _Loader(machinery.SourceFileLoader):
    """Caches what it compiles. Python compiles only if `__pycache__` has no valid bytecode."""

    def source_to_code(self, data: Any, path: Any, **options: Any) -> CodeType:  # type: ignore[override]
        made_from = (util.MAGIC_NUMBER, sys.flags.optimize, path, data)
        file = _cache / hashlib.sha256(repr(made_from).encode()).hexdigest()[:24]
        # zlib's checksum rejects a damaged file.
        with contextlib.suppress(OSError, zlib.error):
            known: CodeType = marshal.loads(zlib.decompress(file.read_bytes()))
            return known
        code = super().source_to_code(data, path, **options)
        with contextlib.suppress(OSError):
            partial = file.with_name(f".{file.name}.{os.getpid()}")
            partial.write_bytes(zlib.compress(marshal.dumps(code), 1))
            partial.replace(file)
        return code


def keep_in(cache: str) -> None:
    global _cache
    _cache = Path(cache)


def keep_of(package: str) -> None:
    """Caches the bytecode of each module that is imported from the folder `package` from now on.

    Call `keep_in` first.
    """

    def finder(folder: str) -> machinery.FileFinder:
        if not Path(folder).is_relative_to(package):
            raise ImportError
        return machinery.FileFinder(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_Loader, machinery.SOURCE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder)
    for folder in [f for f in sys.path_importer_cache if Path(f).is_relative_to(package)]:
        del sys.path_importer_cache[folder]
