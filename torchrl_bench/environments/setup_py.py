"""Reads the arguments that a setup.py passes to setuptools, without running it.

It follows the path of a plain build on Linux: only the given environment variables are set, and
a condition that cannot be known is false.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

WANTED = ("install_requires", "extra_compile_args", "extra_link_args", "define_macros")
_CUDA_SWITCH = re.compile(r"(build|with|use|has)_cuda$", re.IGNORECASE)
_FLAG = re.compile(r"-[ODUfm]\S+")
_KNOWN = {
    "__name__": "__main__",
    "sys.platform": "linux",
    "os.name": "posix",
    "platform.system()": "Linux",
    "sys.platform.startswith('linux')": True,
    "sys.platform.startswith('win')": False,
}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
Scope = dict[str, Any]


class _Unknown:
    def __bool__(self) -> bool:
        return False


UNKNOWN = _Unknown()


class _Return(Exception):
    pass


class Reader:
    def __init__(self, source: str, cuda: bool, variables: Iterable[tuple[str, str]]) -> None:
        """Interprets the source, or raises SyntaxError. Switches like `build_cuda` get `cuda`."""
        self.arguments: dict[str, Any] = {}
        """The WANTED arguments that some call received. A part that cannot be known is UNKNOWN."""
        self.doubtful_flags: list[str] = []
        """Compiler flags under a condition that cannot be known."""
        self._cuda, self._variables = cuda, dict(variables)
        self._functions: dict[str, ast.FunctionDef] = {}
        self._running: set[str] = set()
        self._globals: Scope = {}
        self._run(ast.parse(source).body, self._globals)

    def _run(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            match statement:
                case ast.FunctionDef(name):
                    self._functions[name] = statement
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._value(value, scope), scope)
                case ast.AugAssign(target, operation, value):
                    self._assign(
                        target, self._value(ast.BinOp(target, operation, value), scope), scope
                    )
                case ast.Expr(value):
                    self._value(value, scope)
                case ast.Return(value):
                    raise _Return(value and self._value(value, scope))
                case ast.If(test, body, otherwise):
                    self._run(body if self._holds(test, body, scope) else otherwise, scope)
                case ast.For(target, items, body):
                    values = self._value(items, scope)
                    for item in list(values) if isinstance(values, list) else [UNKNOWN]:
                        self._assign(target, item, scope)
                        self._run(body, scope)
                case ast.With(body=body) | ast.Try(body=body):
                    self._run(body, scope)

    def _holds(self, test: ast.expr, guarded: list[Any], scope: Scope) -> bool:
        value = self._value(test, scope)
        if value is UNKNOWN:
            self.doubtful_flags += [
                node.value
                for part in guarded
                for node in ast.walk(part)
                if isinstance(node, ast.Constant)
                and isinstance(node.value, str)
                and _FLAG.fullmatch(node.value)
            ]
        return bool(value)

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Subscript(owner, ast.Constant(key)):
                if isinstance(mapping := self._value(owner, scope), dict):
                    mapping[key] = value

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        try:
            return self._evaluate(node, scope)
        except (TypeError, LookupError, ValueError):
            return UNKNOWN

    def _evaluate(self, node: ast.expr, scope: Scope) -> Any:
        def value(part: ast.expr) -> Any:
            return self._value(part, scope)

        if (text := ast.unparse(node)) in _KNOWN:
            return _KNOWN[text]
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name) | ast.Call(ast.Name(name)) if _CUDA_SWITCH.search(name):
                return self._cuda
            case ast.Name(name):
                return scope[name] if name in scope else self._globals[name]
            case ast.List(items) | ast.Tuple(items):
                return [
                    element
                    for item in items
                    for element in (
                        value(item.value) if isinstance(item, ast.Starred) else [value(item)]
                    )
                ]
            case ast.Dict(keys, values):
                return {value(k): value(v) for k, v in zip(keys, values, strict=True) if k}
            case ast.Subscript(owner, key):
                return value(owner)[value(key)]
            case ast.JoinedStr(parts):
                return "".join(map(value, parts))
            case ast.FormattedValue(inner):
                return UNKNOWN if (shown := value(inner)) is UNKNOWN else str(shown)
            case ast.IfExp(test, chosen, otherwise):
                return value(chosen if self._holds(test, [chosen], scope) else otherwise)
            case ast.UnaryOp(ast.Not(), operand):
                return UNKNOWN if (negated := value(operand)) is UNKNOWN else not negated
            case ast.BoolOp(operation, operands):
                results = list(map(value, operands))
                deciding = isinstance(operation, ast.Or)
                decided = [r for r in results if r is not UNKNOWN and bool(r) is deciding]
                return decided[0] if decided else UNKNOWN if UNKNOWN in results else results[-1]
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                sides = value(left), value(right)
                if isinstance(sign, ast.Add) and list in map(type, sides):
                    return [x for side in sides for x in ([side] if side is UNKNOWN else side)]
                return UNKNOWN if UNKNOWN in sides else _OPERATORS[type(sign)](*sides)
            case ast.Call():
                return self._call(node, scope)
        return UNKNOWN

    def _call(self, call: ast.Call, scope: Scope) -> Any:
        given = [self._value(argument, scope) for argument in call.args]
        named: Scope = {}
        for keyword in call.keywords:
            value = self._value(keyword.value, scope)
            if keyword.arg or isinstance(value, dict):
                named |= {keyword.arg: value} if keyword.arg else value
        self.arguments |= {name: named[name] for name in WANTED if name in named}
        if ast.unparse(call.func) in ("os.getenv", "os.environ.get"):
            name, default, *_ = *given, named.get("default"), None
            return self._variables.get(name, default)
        match call.func:
            case ast.Name(name) if name in self._functions and name not in self._running:
                return self._enter(self._functions[name], given, named)
            case ast.Name("dict") if not given:
                return named
            case ast.Attribute(owner, "append" | "extend" | "insert" | "remove" as method):
                if isinstance(items := self._value(owner, scope), list):
                    unknown_items = method == "extend" and given == [UNKNOWN]
                    getattr(items, "append" if unknown_items else method)(*given)
        return UNKNOWN

    def _enter(self, function: ast.FunctionDef, given: list[Any], named: Scope) -> Any:
        names = [parameter.arg for parameter in function.args.args]
        defaults = [self._value(default, {}) for default in function.args.defaults]
        scope = dict.fromkeys(names, UNKNOWN) | dict(zip(names[::-1], defaults[::-1], strict=False))
        self._running.add(function.name)
        try:
            self._run(function.body, scope | dict(zip(names, given, strict=False)) | named)
        except _Return as returned:
            return returned.args[0]
        finally:
            self._running.remove(function.name)
        return None
