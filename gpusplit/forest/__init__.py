"""Trees as interned splits: each distinct split and each distinct topology is held once."""

from gpusplit.forest.builder import Builder, RepeatedLeafError
from gpusplit.forest.model import Forest, Trees, taxon_key

__all__ = ["Builder", "Forest", "RepeatedLeafError", "Trees", "taxon_key"]
