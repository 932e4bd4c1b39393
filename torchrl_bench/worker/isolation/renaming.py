"""Moves and links files across folders by copying, since Landlock version 1 forbids both.

Triton's and the compiler's caches rename their files into place. This imports nothing of the tool.
"""

import errno
import functools
import os
from collections.abc import Callable
from typing import Any


def _by_copying(operation: Callable[..., None], keeps_source: bool) -> Callable[..., None]:
    @functools.wraps(operation)
    def across_folders(src: Any, dst: Any, **options: Any) -> None:
        try:
            return operation(src, dst, **options)
        except OSError as error:
            if error.errno != errno.EXDEV or any(name.endswith("dir_fd") for name in options):
                raise
        import shutil

        source, target = os.fsdecode(src), os.fsdecode(dst)
        # Beside the target, so that it still appears whole or not at all.
        beside = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}")  # noqa: PTH118, PTH120
        is_folder = os.path.isdir(source) and not os.path.islink(source)  # noqa: PTH112, PTH114
        remove: Callable[[str], None] = shutil.rmtree if is_folder else os.unlink
        try:
            if is_folder:
                shutil.copytree(source, beside, symlinks=True)
            else:
                shutil.copy2(source, beside, follow_symlinks=False)
            operation(beside, target, **options)
        finally:
            if os.path.lexists(beside):
                remove(beside)
        if not keeps_source:
            remove(source)

    return across_folders


def install() -> None:
    import pathlib

    for name in "rename", "replace", "link":
        setattr(os, name, operation := _by_copying(getattr(os, name), keeps_source=name == "link"))
        # Python 3.10's pathlib has its own references.
        if accessor := getattr(pathlib, "_normal_accessor", None):
            setattr(accessor, name, operation)
