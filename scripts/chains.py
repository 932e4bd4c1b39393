"""Hides a setting behind a seeded chain of holders, and writes that as modules of TorchRL."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass
from string import Template

from holders import HOLDERS, SETTINGS, Kind, Piece

EVENT = "hidden.work"
"""The audit event by which a chain's reader tells what it has read."""
SHARED = "torchrl._utils"
"""A module that exists already, and in which several chains begin."""
_DEPTHS = (1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 10, 12)
_LIBRARIES = (
    "argparse array builtins codecs collections.abc concurrent.futures contextlib contextvars "
    "copyreg csv ctypes dataclasses decimal enum functools hashlib importlib inspect io itertools "
    "json logging math mimetypes numpy operator os pathlib queue random re struct sys tensordict "
    "textwrap threading torch types typing weakref"
)
_IMPORTS = {
    "same module": ("", "$name"),
    "from import": ("from $module import $name\n", "$name"),
    "star import": ("from $module import *\n", "$name"),
    "module import": ("import $module as ${name}_home\n", "${name}_home.$name"),
    "import at a call": (
        "def ${name}_get():\n    from $module import $name\n    return $name\n",
        "${name}_get",
    ),
    "import by name": (
        "def ${name}_get(): return importlib.import_module('$module').$name\n",
        "${name}_get",
    ),
}
"""How a holder gets its content: a statement, and then an expression."""


@dataclass(frozen=True)
class Link:
    holder: Piece
    route: str
    """A key of `_IMPORTS`."""
    forgets: bool
    """Whether the content's own name is deleted afterwards."""


@dataclass(frozen=True)
class Chain:
    number: int
    kind: Kind
    setting: Piece
    links: tuple[Link, ...]
    """From the setting outwards."""
    in_shared: bool
    lazy: bool
    """Whether nothing imports it before a case runs."""

    @property
    def imports_late(self) -> bool:
        return self.lazy or any(_IMPORTS[link.route][1].endswith("_get") for link in self.links)

    def __str__(self) -> str:
        links = (f"{k.holder.name} ({k.route}{', name deleted' * k.forgets})" for k in self.links)
        where = f" in {SHARED}" * self.in_shared
        return " < ".join([self.setting.name + where, *links]) + ", imported late" * self.lazy


def draw(rng: random.Random, kind: Kind, numbers: range) -> list[Chain]:
    """Chains that can share a build. Each has a piece of this kind, and the others are milder.

    One wide piece is enough to reach every case, and so would hide how the others are treated.
    """
    mild = [Kind.PLAIN] if kind is Kind.PLAIN else [Kind.PLAIN, Kind.OPAQUE]
    # Without repeats, since two chains must not set one setting of a library.
    own, chains = rng.sample(SETTINGS[kind], len(SETTINGS[kind])), []
    for number in numbers:
        pools = [rng.choices(mild, (3, 1)[: len(mild)])[0] for _ in range(rng.choice(_DEPTHS))]
        holders = [rng.choice(HOLDERS[pool]) for pool in pools]
        if own and rng.random() < 0.6:
            setting = own.pop()
        else:
            setting = rng.choice(SETTINGS[Kind.PLAIN])
            holders[rng.randrange(len(holders))] = rng.choice(HOLDERS[kind])
        routes = rng.choices(list(_IMPORTS), (10, 4, 1, 2, 1, 1), k=len(holders))
        links = tuple(Link(*link, rng.random() < 0.4) for link in zip(holders, routes, strict=True))
        chains.append(Chain(number, kind, setting, links, rng.random() < 0.2, rng.random() < 0.4))
    return chains


@dataclass(frozen=True)
class Written:
    files: dict[str, str]
    """The text to append to each file, with both sides of the edit."""
    reader: str
    """The module of `work_NUMBER`, which reads the setting."""
    bystander: str
    """The setting's module. Its `other_NUMBER` reads another constant."""

    def side(self, edited: bool) -> dict[str, str]:
        choice = r"\2" if edited else r"\1"
        return {n: re.sub(r"<<(.*?)\|(.*?)>>", choice, text) for n, text in self.files.items()}


def write(chain: Chain, host: str | None = None) -> Written:
    """`host` is an existing module that takes the chain's last part, in place of a new one."""
    number, setting = chain.number, chain.setting
    count = sum(link.route != "same module" for link in chain.links)
    modules = [f"torchrl.hidden.c{number}_{index}" for index in range(count + 1)]
    modules[0] = SHARED if chain.in_shared else modules[0]
    modules[-1] = host or modules[-1]
    texts, remaining = defaultdict[str, str](str), iter(modules)
    module, name = next(remaining), f"h{number}_0"
    texts[module] = Template(setting.code).substitute(h=name)
    texts[module] += f"OTHER_{number} = 1\n" + _reader(f"other_{number}", f"OTHER_{number}")
    reads, code = [Template(setting.read).substitute(h=name)], setting.code
    for index, link in enumerate(chain.links, start=1):
        statement, content = (
            Template(part).substitute(module=module, name=name) for part in _IMPORTS[link.route]
        )
        module = next(remaining) if statement else module
        if content.endswith("_get"):
            reads.append("@()")
        may_bind = reads[-1].startswith("@(") or re.search(r"def \$h\(|= (\$x$|functools)", code)
        unbound = f"staticmethod({content})" if may_bind else content
        code, name = link.holder.code, f"h{number}_{index}"
        texts[module] += statement
        texts[module] += Template(code).substitute(h=name, x=content, g=content, s=unbound)
        if link.forgets and "$g" not in code and "." not in content:
            texts[module] += f"del {content}\n"
        reads.append(Template(link.holder.read).substitute(h=name))
    steps = "".join(f"    held = {read.replace('@', 'held')}\n" for read in reversed(reads))
    texts[module] += _reader(f"work_{number}", name, steps)
    files = {file_of(module): _with_imports(text) for module, text in texts.items()}
    if setting.data:
        folder = file_of(modules[0]).rpartition("/")[0]
        files[f"{folder}/h{number}_0.{setting.data[0]}"] = setting.data[1]
    return Written(files, module, modules[0])


def file_of(module: str) -> str:
    return module.replace(".", "/") + ".py"


def _reader(function: str, name: str, steps: str = "") -> str:
    return f"def {function}():\n    held = {name}\n{steps}    sys.audit({EVENT!r}, repr(held))\n"


def _with_imports(text: str) -> str:
    used = (m for m in _LIBRARIES.split() if re.search(rf"\b{m.partition('.')[0]}\.", text))
    return f"\nimport {', '.join(['sys', *used])}\n{text}"
