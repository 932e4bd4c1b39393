"""Finds the config files that a user's benchmark reads, which count towards its version."""

import ast
import functools
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from .fingerprints import tree

_SUFFIXES = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".json", ".gin")
_WRITES = re.compile(r"write|save|dump|to_")
_WORD = re.compile(r"[\w-]+")


def among(arguments: Sequence[str]) -> list[Path]:
    named = (Path(argument.rpartition("=")[2]) for argument in arguments)
    return [path for path in named if path.suffix in _SUFFIXES and path.is_file()]


def read_by(sources: Sequence[Path], arguments: Sequence[str]) -> set[Path]:
    """The config files that the sources name, by a path or through Hydra."""
    return {file for source in sources for file in _of(source, Path.cwd(), tuple(arguments))}


@functools.cache
def _of(source: Path, start: Path, arguments: tuple[str, ...]) -> list[Path]:
    patterns, found = set(_patterns(tree(source))), list[Path]()
    named = {pattern for pattern in patterns if pattern.endswith(_SUFFIXES)}
    if named:
        # A path may be put together from a folder and a name.
        bases = {start, source.parent, source.parent.parent}
        folders = {_escaped(base) / p for base in bases for p in {"", *patterns} if "*" not in p}
        existing = [folder for folder in folders if glob.glob(f"{folder}/")]  # noqa: PTH207
        for folder in existing:
            # A pattern that is only a suffix would match each result beside the script.
            for name in (
                n for n in named if Path(n).stem != "*" or "/" in n or folder not in bases
            ):
                found += map(Path, glob.glob(str(folder / name)))  # noqa: PTH207
    for call in (node for node in ast.walk(tree(source)) if isinstance(node, ast.Call)):
        given = {k.arg: k.value.value for k in call.keywords if isinstance(k.value, ast.Constant)}
        if "config_name" in given or "config_path" in given:
            folder = source.parent / str(given.get("config_path") or "")
            found += _composed(folder, " ".join([*map(str, given.values()), *patterns, *arguments]))
    return list(filter(Path.is_file, found))


def _escaped(folder: Path) -> Path:
    return Path(glob.escape(str(folder)))


def _patterns(node: ast.AST) -> Iterator[str]:
    """Each short string as a glob, except in calls that write. An f-string's fields become `*`."""
    if isinstance(node, ast.Constant | ast.JoinedStr):
        parts = (getattr(part, "value", None) for part in getattr(node, "values", [node]))
        text = "".join(glob.escape(part) if isinstance(part, str) else "*" for part in parts)
        yield from [text] * (text.isprintable() and len(text) < 200)
    elif not (isinstance(node, ast.Call) and _writes(node)):
        for child in ast.iter_child_nodes(node):
            yield from _patterns(child)


def _writes(call: ast.Call) -> bool:
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    values = (
        getattr(each, "value", "") for each in (*call.args, *(k.value for k in call.keywords))
    )
    has_mode = any(isinstance(v, str) and re.fullmatch("[wax][bt+]*", v) for v in values)
    return bool(_WRITES.match(str(name))) or (name == "open" and has_mode)


def _composed(folder: Path, text: str) -> set[Path]:
    """The Hydra config files that the text names, and the files that those name in turn."""
    found, words = set[Path](), set(_WORD.findall(text))

    def named(folder: Path) -> Iterator[Path]:
        for entry in folder.glob("*"):
            if entry.name in words and entry.is_dir() and not entry.is_symlink():
                yield from named(entry)
            elif entry.stem in words and entry.suffix in (".yaml", ".yml") and entry.is_file():
                yield entry

    while new := set(named(folder)) - found:
        found |= new
        words.update(w for file in new for w in _WORD.findall(file.read_text(errors="replace")))
    return found
