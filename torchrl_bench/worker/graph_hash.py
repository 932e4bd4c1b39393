"""Hashes the nodes of a graph. A hash covers all that its node leads to, cycles included."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple


def short(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=8).hexdigest()


class Node(NamedTuple):
    label: str
    """A digest of the node itself, without its children."""
    children: list[int]
    ordered: bool = True


class GraphHash:
    """A node's hash does not depend on which nodes were asked for before it."""

    def __init__(self, node: Callable[[int], Node]) -> None:
        self._node = node
        self._hashes: dict[int, str] = {}

    def of(self, root: int) -> str:
        """Finds the strongly connected components by Tarjan's algorithm, without recursion."""
        hashes = self._hashes
        if root in hashes:
            return hashes[root]
        node = self._node(root)
        stack, lowest, path = [(root, node)], {root: 0}, [(root, 0, iter(node.children))]
        while path:
            key, position, children = path[-1]
            for child in children:
                if child in hashes:
                    continue
                if child in lowest:
                    lowest[key] = min(lowest[key], lowest[child])
                elif (node := self._node(child)).children:
                    lowest[child] = len(stack)
                    path.append((child, len(stack), iter(node.children)))
                    stack.append((child, node))
                    break
                else:
                    hashes[child] = node.label
            else:
                path.pop()
                if lowest[key] != position:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[key])
                elif position == len(stack) - 1:
                    # Most nodes are in no cycle, or lead only to themselves.
                    node = stack.pop()[1]
                    hashes[key] = _hash(node, [hashes.get(child, "") for child in node.children])
                else:
                    self._add(dict(stack[position:]))
                    del stack[position:]
        return hashes[root]

    def _add(self, component: dict[int, Node]) -> None:
        """Hashes a component, passing hashes along edges until no more members are told apart."""
        # What lies outside the cycle is hashed once, and not again in each round.
        hashes, inside = {}, {}
        for key, node in component.items():
            hashes[key] = _hash(node, [self._hashes.get(child, "") for child in node.children])
            inside[key] = [child for child in node.children if child in component]
        distinct = 0
        while distinct != (distinct := len(set(hashes.values()))):
            hashes = {
                key: _hash(Node(hashes[key], [], node.ordered), [hashes[c] for c in inside[key]])
                for key, node in component.items()
            }
        whole = short(sorted(hashes.values()))
        self._hashes |= {key: short(own, whole) for key, own in hashes.items()}


def _hash(node: Node, below: list[str]) -> str:
    text = f"{node.label}:{','.join(below if node.ordered else sorted(below))}"
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest() if below else node.label
