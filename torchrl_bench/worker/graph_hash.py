"""Hashes the nodes of a graph. A hash covers all that its node leads to, cycles included."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple


def short(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=8).hexdigest()


class Node(NamedTuple):
    label: object
    children: list[int]
    ordered: bool = True


class GraphHash:
    """A node's hash does not depend on which nodes were asked for before it."""

    def __init__(self, node: Callable[[int], Node]) -> None:
        self._node = node
        self._hashes: dict[int, str] = {}

    def of(self, root: int) -> str:
        """Finds the strongly connected components by Tarjan's algorithm, without recursion."""
        if root in self._hashes:
            return self._hashes[root]
        nodes = {root: self._node(root)}
        stack, lowest, path = [root], {root: 0}, [(root, 0, iter(nodes[root].children))]
        while path:
            key, position, children = path[-1]
            for child in children:
                if child in self._hashes:
                    continue
                if child not in nodes:
                    nodes[child], lowest[child] = self._node(child), len(stack)
                    path.append((child, len(stack), iter(nodes[child].children)))
                    stack.append(child)
                    break
                lowest[key] = min(lowest[key], lowest[child])
            else:
                path.pop()
                if lowest[key] == position:
                    self._add({member: nodes[member] for member in stack[position:]})
                    del stack[position:]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[key])
        return self._hashes[root]

    def _add(self, component: dict[int, Node]) -> None:
        """Passes hashes along the edges until that tells no more of the members apart."""
        hashes, distinct = dict.fromkeys(component, ""), 1

        def refined(node: Node) -> str:
            below = [hashes[c] if c in hashes else self._hashes[c] for c in node.children]
            return short(node.label, below if node.ordered else sorted(below))

        while True:
            hashes = {key: refined(node) for key, node in component.items()}
            if distinct == (distinct := len(set(hashes.values()))):
                break
        whole = short(sorted(hashes.values())) if len(hashes) > 1 else ""
        self._hashes |= {key: short(own, whole) if whole else own for key, own in hashes.items()}
