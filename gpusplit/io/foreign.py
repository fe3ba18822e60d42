"""Tree objects of DendroPy, Biopython, scikit-bio, ETE and tskit, none of which is imported."""

from collections.abc import Callable, Iterable
from typing import Any

from gpusplit.errors import InputError
from gpusplit.io.newick import quote

_Walk = tuple[Any, Callable[[Any], Iterable[Any]], Callable[[Any], Any]]


def _dendropy(tree: Any) -> _Walk:
    return (
        getattr(tree, "seed_node", tree),
        lambda node: node.child_nodes(),
        lambda node: node.taxon.label if node.taxon else node.label,
    )


def _biopython(tree: Any) -> _Walk:
    return tree.root, lambda clade: clade.clades, lambda clade: clade.name


def _named_children(tree: Any) -> _Walk:
    return tree, lambda node: node.children, lambda node: node.name


def _tskit(tree: Any) -> _Walk:
    if tree.num_roots != 1:
        raise InputError(f"a tskit tree has {tree.num_roots} roots; it needs exactly one")

    def children(node: int) -> list[int]:
        """A sample inside the tree is also a leaf, written ~node."""
        below = [c for c in tree.children(node) if tree.num_samples(c)] if node >= 0 else []
        return [*below, ~node] if below and tree.is_sample(node) else below

    return tree.root, children, lambda node: f"n{max(node, ~node)}"


_LIBRARIES = {
    ("dendropy", "Tree"): _dendropy,
    ("dendropy", "Node"): _dendropy,
    ("Bio", "TreeMixin"): _biopython,
    ("skbio", "TreeNode"): _named_children,
    ("ete3", "TreeNode"): _named_children,
    ("ete4", "Tree"): _named_children,
    ("tskit", "Tree"): _tskit,
}


def _walker(tree: Any) -> Callable[[Any], _Walk] | None:
    kinds = ((kind.__module__.split(".")[0], kind.__name__) for kind in type(tree).__mro__)
    return next((_LIBRARIES[kind] for kind in kinds if kind in _LIBRARIES), None)


def is_tree(value: Any) -> bool:
    """Whether a value is one tree, as opposed to a collection of them."""
    return isinstance(value, str) or _walker(value) is not None


def to_newick(tree: Any) -> str:
    """A tree object's topology as Newick."""
    if isinstance(tree, str):
        return tree
    walker = _walker(tree)
    if walker is None:
        raise InputError(
            f"cannot take a {type(tree).__name__} as a tree: give Newick text, a TreeSet from "
            "read_trees, or a DendroPy, Biopython, scikit-bio, ETE or tskit tree"
        )
    root, children, label = walker(tree)
    pieces, pending = ["("], [");", root]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
            continue
        below, name = list(children(node)), label(node)
        text = "" if name is None or name == "" else quote(str(name))
        if below:
            pieces.append("(")
            pending.append(")" + text if len(below) == 1 else ")")
            pending.extend(item for child in below for item in (child, ","))
            pending.pop()
        else:
            pieces.append(text)
    return "".join(pieces)
