"""Packed sets of leaves: leaf i is bit i % 64 of word i // 64."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusplit.arrays import Array, Pointer
from gpusplit.jit import inline, mix, popcount, shift


def words_for(n_leaves: int) -> int:
    """The 64-bit words that a set of leaves takes."""
    return max(1, (n_leaves + 63) // 64)


def pack(mask: Array, xp: Any = np) -> Array:
    """Boolean rows as rows of words. `xp` is the arrays' module, NumPy or CuPy."""
    width = words_for(mask.shape[-1])
    padded = xp.zeros((*mask.shape[:-1], 64 * width), bool)
    padded[..., : mask.shape[-1]] = mask
    packed = xp.packbits(padded.ravel(), bitorder="little")
    return packed.view(np.uint64).reshape(*mask.shape[:-1], width)


def unpack(bits: Array, n_leaves: int) -> Array:
    """Rows of words as boolean rows."""
    octets = np.ascontiguousarray(bits).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=n_leaves, bitorder="little").view(bool)


def select(bits: Array, leaves: Array, xp: Any = np) -> Array:
    """The rows over only the given leaves, in that order."""
    result = xp.empty((len(bits), words_for(len(leaves))), np.uint64)
    octets, masks = xp.asarray(leaves >> 3), xp.asarray((1 << (leaves & 7)).astype(np.uint8))
    step = max(1, (1 << 18) // bits.shape[1])
    for start in range(0, len(bits), step):
        rows = xp.ascontiguousarray(bits[start : start + step]).view(np.uint8)
        result[start : start + step] = pack(rows.take(octets, axis=1) & masks != 0, xp)
    return result


def sizes(bits: Array, xp: Any = np) -> Array:
    """The number of leaves in each row."""
    return xp.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


def overlaps(a: Array, b: Array) -> Array:
    """The number of leaves that each row of `a` shares with each row of `b`."""
    total = np.zeros((len(a), len(b)), np.int64)
    for word in range(a.shape[1]):
        total += np.bitwise_count(a[:, word, None] & b[:, word])
    return total


def overlap_blocks(a: Array, b: Array) -> Iterator[tuple[slice, Array]]:
    """The leaves shared by each pair of leaf sets, a few rows at a time."""
    step = max(1, (1 << 20) // len(b))
    for top in range(0, len(a), step):
        yield slice(top, top + step), overlaps(a[top : top + step], b)


@inline
def size_of(row: Pointer, width: int) -> int:
    """The number of leaves in one row."""
    total = 0
    for word in range(width):
        total += popcount(row[word])
    return total


@inline
def intern_row(rows: Pointer, count: int, width: int, slots: Pointer, mask: int) -> int:
    """Find the first of `rows` that equals row `count`; that is `count` itself if it is new.

    `slots` is an open-addressing table of mask + 1 entries, each a row number plus one. The hash
    only says where to look: equality is decided on the bits.
    """
    row = shift(rows, count * width)
    digest, factor = np.uint64(0), np.uint64(0x9E3779B97F4A7C15)
    for word in range(width):
        product = (row[word] ^ (row[word] >> np.uint64(32))) * factor
        digest += product ^ (product >> np.uint64(29))
        factor += np.uint64(0xD6E8FEB86659FD92)
    slot = int(np.int64(mix(digest, 0))) & mask
    while slots[slot]:
        other = shift(rows, (slots[slot] - 1) * width)
        differ = np.uint64(0)
        for word in range(width):
            differ |= row[word] ^ other[word]
        if not differ:
            return slots[slot] - 1
        slot = (slot + 1) & mask
    slots[slot] = count + 1
    return count
