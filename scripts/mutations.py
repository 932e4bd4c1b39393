"""Seeded edits of TorchRL, each with a probe that fires where the edit takes effect."""

import ast
import copy
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchrl_bench.repo.outline import FUNCTION, Sources

LOG = "MUTATION_LOG"
"""The variable that names the file to which the probes write."""
_PROBES = f"""
import builtins, functools, os
_fired = set()
def _probe(number, value=None):
    if (number, os.getpid()) not in _fired:
        _fired.add((number, os.getpid()))
        with open(os.environ["{LOG}"], "a") as log:
            log.write(f"{{number}}\\n")
    return value
def _probed(number):
    return lambda f: functools.wraps(f)(lambda *a, **k: _probe(number, f)(*a, **k))
class _ProbedAttribute:
    def __init__(self, number, value): self.number, self.value = number, value
    def __get__(self, *_): return _probe(self.number, self.value)
vars(builtins).update(_probe=_probe, _probed=_probed, _ProbedAttribute=_ProbedAttribute)
"""
_OF_TORCH = ("train", "_apply", "parameters", "register_buffer", "_call_impl", "__setattr__")
_PATCHED = ("torch.Tensor.unflatten", "torch.nn.Linear.forward", "torch.nn.Module.register_buffer")
_OVERRIDE = "def {0}(self, *a, **k): return _probe({1}, super().{0})(*a, **k)"
SWAPS = {"two assignments swapped": "constant", "two definitions swapped": "statement"}
"""Base gets a mutated copy ahead of the original, where it is dead. Head swaps the two."""
MOVES = ("a class above its base", "an import moved to the end")
"""These have no probe. They take effect if the module no longer imports."""


@dataclass(frozen=True)
class Mutation:
    kind: str
    file: str
    node: int
    """The position in `ast.walk`."""
    name: str


class _Package:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.trees = {f: ast.parse(sources[f]) for f in sorted(sources) if f.endswith(".py")}
        top_level = [node for tree in self.trees.values() for node in tree.body]
        self.assignments = Counter(map(_assigned, top_level))
        self._classes = defaultdict[str, list[ast.ClassDef]](list)
        for node in top_level:
            if isinstance(node, ast.ClassDef):
                self._classes[node.name].append(node)

    def with_bases(self, owner: ast.ClassDef) -> list[ast.ClassDef]:
        found = [owner]
        for known in found:
            for base in known.bases:
                found += [c for c in self._classes[ast.unparse(base)] if c not in found]
        return found


def candidates(sources: Sources, each: int, rng: random.Random) -> list[Mutation]:
    """Up to `each` of every kind, from anywhere in the package."""
    package, by_kind = _Package(sources), dict[str, list[Mutation]]()
    for file in package.trees:
        for mutation in _in_file(package, file):
            by_kind.setdefault(mutation.kind, []).append(mutation)
    # Each patch wraps the earlier ones.
    by_kind["patch"] = rng.sample(by_kind["patch"], min(60, len(by_kind["patch"])))
    return [m for found in by_kind.values() for m in rng.sample(found, min(each, len(found)))]


def _in_file(package: _Package, file: str) -> Iterator[Mutation]:
    tree = package.trees[file]
    position = {node: index for index, node in enumerate(ast.walk(tree))}

    def found(kind: str, node: ast.AST, name: str) -> Mutation:
        return Mutation(kind, file, position[node], name)

    if b"\nimport torch\n" in package.sources[file]:
        yield from (found("patch", tree, target) for target in _PATCHED)
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    for node in (*tree.body, *(member for owner in classes for member in owner.body)):
        if isinstance(node, FUNCTION):
            blocks = (n for n in ast.walk(node) if isinstance(n, FUNCTION | ast.If | ast.For))
            yield from (found("statement", block, node.name) for block in blocks)
            if not node.decorator_list and not node.name.startswith("__"):
                yield found("decorator", node, node.name)
                yield found("two definitions swapped", node, node.name)
            if node.args.defaults:
                yield found("default", node, node.name)
    for node in tree.body:
        name = _assigned(node)
        if name.isupper() and len(name) > 3 and package.assignments[name] == 1:
            yield found("constant", node, name)
            yield found("two assignments swapped", node, name)
        if isinstance(node, ast.Import | ast.ImportFrom) and "__future__" not in ast.unparse(node):
            yield found("an import moved to the end", node, node.names[0].name)
    for owner in classes:
        related = package.with_bases(owner)
        if set(related[1:]) & set(classes):
            yield found("a class above its base", owner, owner.name)
        headers = " ".join(
            ast.unparse(part) for c in related for part in c.bases + c.decorator_list
        )
        if any(word in headers.lower() for word in ("enum", "dataclass", "tuple", "tensorclass")):
            continue
        # The class's own body reads the value, not the descriptor that probes it.
        read = {
            n.id
            for n in ast.walk(owner)
            if isinstance(getattr(n, "ctx", None), ast.Load) and isinstance(n, ast.Name)
        }
        for node in owner.body:
            if (name := _assigned(node)) and not name.startswith("__") and name not in read:
                is_plain = isinstance(getattr(node, "value", None), ast.Constant)
                yield from [found("attribute", node, name)] * is_plain
        inherited = _plain_methods(related[1:]) | set(_OF_TORCH * ("nn.Module" in headers))
        own = {getattr(node, "name", "") or _assigned(node) for node in owner.body}
        yield from (found("override", owner, name) for name in sorted(inherited - own))


def _assigned(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign):
        return getattr(node.targets[0], "id", "")
    return getattr(node.target, "id", "") if isinstance(node, ast.AnnAssign) and node.value else ""


def _plain_methods(classes: list[ast.ClassDef]) -> set[str]:
    plain: dict[str, bool] = {}
    for node in (node for owner in classes for node in owner.body):
        name = getattr(node, "name", "") or _assigned(node)
        plain[name] = (
            plain.get(name, True) and isinstance(node, FUNCTION) and not node.decorator_list
        )
    return {name for name, is_plain in plain.items() if is_plain and name[:2] != "__"}


def _code(text: str) -> ast.stmt:
    return ast.parse(text).body[0]


def _call(function: str, number: int, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), [ast.Constant(number), *arguments], [])


def _apply(mutation: Mutation, number: int, node: ast.AST, as_oracle: bool) -> None:
    kind, name = SWAPS.get(mutation.kind, mutation.kind), mutation.name
    if kind == "patch" and isinstance(node, ast.Module):
        node.body.append(_code(f"{name} = _probed({number})({name})"))
    elif kind == "override" and isinstance(node, ast.ClassDef):
        node.body.append(_code(_OVERRIDE.format(name, number)))
    elif kind == "decorator" and isinstance(node, FUNCTION):
        node.decorator_list.append(_call("_probed", number))
    elif kind == "default" and isinstance(node, FUNCTION) and not as_oracle:
        node.args.defaults[-1] = ast.Constant(f"another default {number}")
    elif isinstance(node, FUNCTION | ast.If | ast.For):
        # A default counts as taking effect whenever its function is entered.
        after_docstring = isinstance(node, FUNCTION) and ast.get_docstring(node) is not None
        node.body.insert(after_docstring, ast.Expr(_call("_probe", number)))
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        if not as_oracle:
            node.value = ast.Constant(f"another value {number}")
        elif kind == "attribute":
            node.value = _call("_ProbedAttribute", number, node.value)


class _ProbeReads(ast.NodeTransformer):
    def __init__(self, constants: dict[str, list[int]]) -> None:
        self._constants = constants

    def visit_Name(self, node: ast.Name) -> ast.expr:
        probed: ast.expr = node
        for number in self._constants.get(node.id, ()) if isinstance(node.ctx, ast.Load) else ():
            probed = _call("_probe", number, probed)
        return probed


def edited(sources: Sources, swaps: Sequence[Mutation], made: Mutation | None = None) -> Sources:
    """The files with the dead halves of these swaps, or only the one in which `made` is made."""
    found = {}
    mutations = dict.fromkeys([*swaps, *filter(None, [made])])
    for file in {made.file} if made else {mutation.file for mutation in swaps}:
        tree = ast.parse(sources[file])
        nodes = list(ast.walk(tree))
        for mutation in (mutation for mutation in mutations if mutation.file == file):
            node = nodes[mutation.node]
            if mutation.kind in SWAPS:
                _apply(mutation, 0, twin := copy.deepcopy(node), as_oracle=False)
                body = next(
                    b for n in nodes if isinstance(b := getattr(n, "body", 0), list) and node in b
                )
                body.insert(body.index(node) + (mutation == made), twin)
            elif mutation.kind in MOVES and isinstance(node, ast.stmt):
                tree.body.remove(node)
                classes = (
                    n for n, other in enumerate(tree.body) if isinstance(other, ast.ClassDef)
                )
                tree.body.insert(
                    next(classes) if mutation.kind == MOVES[0] else len(tree.body), node
                )
            else:
                _apply(mutation, 0, node, as_oracle=False)
        found[file] = ast.unparse(tree).encode()
    return found


def oracle(sources: Sources, mutations: Sequence[Mutation]) -> Sources:
    """A package that works as before, and logs the number of each mutation that takes effect."""
    constants = defaultdict(list)
    for number, mutation in enumerate(mutations):
        if SWAPS.get(mutation.kind, mutation.kind) == "constant":
            constants[mutation.name].append(number)
    probed = {"torchrl/_probes.py": _PROBES.encode()}
    for file in (file for file in sources if file.endswith(".py")):
        tree = ast.parse(sources[file])
        nodes = list(ast.walk(tree))
        for number, mutation in enumerate(mutations):
            if mutation.file == file and mutation.kind not in MOVES:
                _apply(mutation, number, nodes[mutation.node], as_oracle=True)
        if file == "torchrl/__init__.py":
            future = sum(getattr(node, "module", "") == "__future__" for node in tree.body)
            tree.body.insert(future, _code("from . import _probes"))
        probed[file] = ast.unparse(_ProbeReads(constants).visit(tree)).encode()
    return sources | probed
