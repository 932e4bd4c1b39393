"""What counts as code, for everything that compares or fingerprints syntax trees."""

import ast
import sys

# Python compiles expressions that nest about 3,000 deep, such as a long sum. Walking one takes up
# to four frames a level.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 13_000))


def walk(node: ast.AST) -> list[ast.AST]:
    """A faster `ast.walk`, which uses no generators and omits the `Load` and `Store` nodes."""
    found = [node]
    for parent in found:
        for name in parent._fields:
            if type(child := getattr(parent, name, None)) is list:
                found += [part for part in child if isinstance(part, ast.AST)]
            elif name != "ctx" and isinstance(child, ast.AST):
                found.append(child)
    return found


class WithoutProse(ast.NodeTransformer):
    """Leaves out docstrings and annotations. Parsing has left out comments and layout."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def _leaf(self, node: ast.AST) -> ast.AST:
        return node

    # Most nodes are these, and there is nothing to visit in them.
    visit_Name = visit_Constant = visit_Load = _leaf

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        value = node.value and self.visit(node.value)
        return value and ast.copy_location(ast.Assign([node.target], value), node)
