"""NEXUS: blocks of commands, with trees in ``TREE name = ...;`` commands of TREES blocks.

A tip's label is looked up, once, in its block's Translate table. Failing that it is a taxon's
name or, in a block with no table, a position in the TAXA block (the one named by LINK, else the
last). Other blocks are skipped. ``STATE_n``, ``gen.n`` and ``rep.n`` as tree names give the MCMC
state.
"""

import re

from gpusplit.errors import InputError
from gpusplit.forest import taxon_key
from gpusplit.io import scanner
from gpusplit.io.newick import Newick, decode
from gpusplit.io.sniff import skip_comment

_TOKEN = re.compile(
    rb"""'((?:[^']++|'')*+)'|"((?:[^"]++|"")*+)"|(\[)|([,=]|[^\s,=\[]+)""",
)
_STATE = re.compile(r"(?:state_|gen\.|rep\.)(\d{1,18})", re.I | re.ASCII)
_SIMPLE_NAME = re.compile(rb"([\w.-]+)\s*(?:\[[^\[\]]*\]\s*)?")
_TREE_COMMAND = re.compile(rb"(?:^|[\r\n;])[ \t]*u?tree\s[^\r\n=]*=", re.I)
_TREE_LINE = re.compile(rb"[\r\n][ \t]*u?tree\s[^\r\n=]*=", re.I)
_COMMA = b"\0,"


def tokens(text: bytes, most: int = -1) -> list[bytes]:
    """A command's words, unquoted and without comments. A bare comma is `_COMMA`."""
    words: list[bytes] = []
    place, word_end = 0, -1
    while len(words) != most and (found := _TOKEN.search(text, place)):
        single, double, comment, bare = found.groups()
        place = found.end()
        if comment:
            place = skip_comment(text, found.start())
            word_end = place if word_end == found.start() else -1
        elif bare in (b",", b"="):
            words.append(_COMMA if bare == b"," else bare)
        elif bare:
            words.append(words.pop() + bare if word_end == found.start() else bare)
            word_end = place
        else:
            words.append(
                single.replace(b"''", b"'") if double is None else double.replace(b'""', b'"')
            )
    return words


class Nexus(Newick):
    """Follows the blocks of one file."""

    def __init__(self) -> None:
        self.dialect = scanner.NEXUS_TREES
        self._block = b""
        self._taxa: list[str] = []
        self._title = b""
        self._titled: dict[bytes, list[str]] = {}
        self._has_matrix = False

    def command(self, text: bytes) -> bool:
        text = text.replace(b"\xef\xbb\xbf", b"")
        words = [word.lower() for word in tokens(text, 8)]
        words = words[1:] if words[:1] == [b"#nexus"] else words
        verb = words[0] if words else b""
        if _TREE_COMMAND.search(text) and any(map(_TREE_LINE.search, tokens(text))):
            raise InputError("a quote is never closed, and runs on into a tree")
        if verb in (b"begin", b"end", b"endblock") and len(words) <= 2:
            self._block = words[-1] if verb == b"begin" else b""
            self.dialect = (
                scanner.NEXUS_TREES
                if self._block in (b"trees", b"tree", b"")
                else scanner.NEXUS_OTHER
            )
            self._title, self.translate = b"", {}
        elif verb == b"begin":
            raise InputError("the BEGIN command has no ';'")
        elif verb == b"taxlabels":
            self._taxa = [decode(word) for word in tokens(text)[1:] if word != _COMMA]
            self._titled[self._title] = self._taxa
        elif self.dialect == scanner.NEXUS_OTHER:
            self._title = words[-1] if verb == b"title" else self._title
            self._has_matrix |= verb == b"matrix"
            if verb in (b"tree", b"utree") and self._block in (b"taxa", b"data", b"characters"):
                raise InputError("a tree stands outside any TREES block")
            return False
        elif verb != b"translate" and self._holds_tree(text, verb):
            raise InputError(f"expected a TREE command, not {verb[:30].decode(errors='replace')!r}")
        elif verb == b"link" and b"taxa" in words[:-2]:
            self._taxa = self._titled.get(words[words.index(b"taxa") + 2], self._taxa)
        elif verb == b"translate":
            self.translate = _translate_table(tokens(text)[1:])
        else:
            return False
        self.listed = frozenset(map(taxon_key, [*self._taxa, *self.translate.values()]))
        return True

    @staticmethod
    def _holds_tree(text: bytes, verb: bytes) -> bool:
        """Whether a command is a misspelled tree, or has lost its ';' and taken in the next."""
        words = [word.lower() for word in tokens(text)]
        if verb in (b"title", b"link", b"properties") and not {b"tree", b"utree"} & {*words[2:]}:
            return False
        return any(b"(" in word or b")" in word for word in words)

    def taxon(self, label: str) -> str:
        if label in self.translate:
            return self.translate[label]
        if not (label.isascii() and label.isdigit()) or label in self.listed or not self.listed:
            return label
        if self.translate or len(label) > 9 or not 1 <= int(label) <= len(self._taxa):
            where = "Translate table" if self.translate else "TAXA block"
            raise InputError(f"the leaf {label} is not in the {where}")
        return self._taxa[int(label) - 1]

    def identify(self, heading: bytes) -> tuple[str | None, int, int]:
        simple = _SIMPLE_NAME.fullmatch(heading)
        name = (simple[1] if simple else b" ".join(tokens(heading))).decode(errors="replace")
        state = _STATE.fullmatch(name)
        return name.replace("\0", "") or None, int(state[1]) if state else -1, 0

    def may_end_in(self, rest: bytes) -> bool:
        if _TREE_COMMAND.search(rest):
            return False
        words = [word.lower() for word in tokens(rest, 1)]
        return self.dialect == scanner.NEXUS_OTHER or words in ([b"end"], [b"endblock"])

    def why_empty(self) -> str:
        if self._has_matrix:
            return "no trees found: the file is a sequence alignment or character matrix"
        return super().why_empty()


def _translate_table(words: list[bytes]) -> dict[str, str]:
    table: dict[str, str] = {}
    entry: list[str] = []
    for word in [*words, _COMMA]:
        if word != _COMMA:
            entry.append(decode(word))
            continue
        if not entry:
            continue
        # Some programs leave the spaces in a name unquoted. A number there is a lost comma.
        name = " ".join(entry[1:]).replace(" = ", "=")
        if (
            not name
            or any(part.isdigit() or "(" in part for part in entry[2:-1])
            or (len(entry) > 2 and entry[2].lower() in ("tree", "utree"))
        ):
            shown = " ".join(entry)[:60]
            raise InputError(f"the Translate entry {shown!r} is not a key and a name")
        if table.setdefault(entry[0], name) != name:
            raise InputError(f"the Translate table has the key {entry[0]!r} twice")
        entry = []
    return table
