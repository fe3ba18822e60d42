"""TNT tree files: ``tread 'title' tree * tree ... ;`` among other commands.

Leaves are parted by spaces instead of commas, and ``=tag`` may follow any node. Numbered leaves
keep their numbers, since the names are in another file.
"""

import re

_COMMAND = re.compile(rb"((?:[^;']++|'[^']*+'|')*+)(;|\Z)")
_TREAD = re.compile(rb"\s*tread\b\s*(?:'[^']*')?", re.I)
_TAG = re.compile(rb"=[^\s()*]*")
_BETWEEN_NODES = re.compile(rb"(?<=[^\s(*,])(?=\s*\(|\s+[^\s)*,])|(?<=\))(?=[^\s)*,])")
_NOT_LINE_END = re.compile(rb"[^\r\n]+")


def to_newick(text: bytes) -> bytes:
    """The file's trees as Newick, each on the line where it stood."""
    pieces = []
    for command, end in _COMMAND.findall(text):
        tread = _TREAD.match(command)
        skipped = tread.end() if tread else len(command)
        pieces.append(_NOT_LINE_END.sub(b"", command[:skipped]))
        trees = _BETWEEN_NODES.sub(b",", _TAG.sub(b"", command[skipped:]))
        pieces.append(trees.replace(b"*", b";") + end)
    return b"".join(pieces)
