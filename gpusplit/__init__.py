"""Exact information-theoretic distances between phylogenetic trees, on GPU and CPU.

Names are imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_EXPORTS = {
    "api.distance_matrix": ["DistanceMatrix", "distance_matrix"],
    "api.matrices": ["cdist", "pdist", "shared_leaves"],
    "api.options": ["Options"],
    "api.pair": ["distance", "expected_distance", "match"],
    "api.paired": ["paired"],
    "api.reducers": [
        "distance_sums", "histogram", "islands", "medoid", "nearest", "pairs_within", "tiles",
    ],
    "api.split_arrays": [
        "clustering_entropy", "phylogenetic_information", "split_counts", "split_pairs",
    ],
    "errors": [
        "BackendError", "GpusplitError", "GpusplitWarning", "InputError", "LimitError",
        "OutputError", "TreeFileError",
    ],
    "reading": ["read_trees"],
    "report.watch": ["Watch"],
    "splits": ["Splits"],
    "summaries.annotated": ["AnnotatedTree"],
    "summaries.methods": ["summarize"],
    "summaries.rogues": ["Rogues", "rogues"],
    "summaries.supports": ["support"],
    "treeset": ["TreeSet"],
}  # fmt: skip
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_MODULES = ["analysis", "info", "summaries"]
__all__ = [*_HOMES, *_MODULES]

if TYPE_CHECKING:
    from gpusplit import analysis, info, summaries  # noqa: F401
    from gpusplit.api.distance_matrix import *  # noqa: F403
    from gpusplit.api.matrices import *  # noqa: F403
    from gpusplit.api.options import *  # noqa: F403
    from gpusplit.api.pair import *  # noqa: F403
    from gpusplit.api.paired import *  # noqa: F403
    from gpusplit.api.reducers import *  # noqa: F403
    from gpusplit.api.split_arrays import *  # noqa: F403
    from gpusplit.errors import *  # noqa: F403
    from gpusplit.reading import read_trees  # noqa: F401
    from gpusplit.report.watch import Watch  # noqa: F401
    from gpusplit.splits import *  # noqa: F403
    from gpusplit.summaries import AnnotatedTree, summarize, support  # noqa: F401
    from gpusplit.summaries.rogues import Rogues, rogues  # noqa: F401
    from gpusplit.treeset import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
