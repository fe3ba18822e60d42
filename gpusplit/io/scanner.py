"""The compiled scanner: bytes in, postfix trees out. It does not recurse.

It reads runs of trees, and hands every other NEXUS command back to its caller. A leaf comes out
as the number of its label in a `Labels` table; what taxon the label means is the caller's job.
Branch lengths and supports are not parsed here: if asked, the scanner marks where they are.
"""

from typing import NamedTuple

import numpy as np

from gpusplit.arrays import Array
from gpusplit.io.octets import LABEL_STEP, PUNCTUATION, copy_label, past_digits, to_bracket
from gpusplit.jit import helper, inline, jit, pointer, shift
from gpusplit.loops import each

NEWICK, TABLE, NEXUS_TREES, NEXUS_OTHER = range(4)

# Why `scan` stopped. The faults follow, each with its message.
END, PARTIAL, COMMAND, FULL, _TREE = range(5)
FAULTS = {
    (_NO_TREE := 5): "expected '(' to start a tree; remove other text, or put it in [ ]",
    (_NO_EQUALS := 6): "the tree command has no '='",
    (_UNCLOSED := 7): "unbalanced parentheses: a '(' is never closed",
    (_UNOPENED := 8): "unbalanced parentheses: the tree goes on after its last ')'",
    (_NO_LABEL := 9): "a leaf has no label",
    (_NO_COMMA := 10): "expected ',' or ')'",
    (_NO_SEMICOLON := 11): "expected ';' to end the tree",
    (_BAD_LENGTH := 12): "a branch length is not a number (a label with ':' needs quotes)",
    (_DECIMAL_COMMA := 13): "a number has a decimal comma; save the file with decimal points",
    (_TWO_TREES := 14): "the row holds more than one tree; keep one column of trees",
}

# The columns of `found`, which has a row for each tree.
START, NAME_START, NAME_END, OPEN, LINE, POSTFIX_END = range(6)

# The columns of `marks`, which has a row for each node: where the length of its branch starts,
# and for an inner node the place after its ')'. A sampled ancestor has a branch of length 0.
LENGTH, TAIL = range(2)
NOWHERE, ZERO_LENGTH = -1, -2

# The first byte of each entry in a `Labels` table.
TIP, ANCESTOR = 0, 1

_EOF = 256
_WORD, _NUMBER, _DIGIT, _BLANK, _BREAK = 1, 2, 4, 8, 16
_KINDS = np.zeros(257, np.uint8)
_KINDS[33:256] = _WORD
_KINDS[list(PUNCTUATION)] = 0
_KINDS[list(b"0123456789+-.eEdD")] |= _NUMBER
_KINDS[list(b"0123456789")] |= _DIGIT
_KINDS[list(b" \t\v\f")] = _BLANK
_KINDS[list(b"\r\n")] = _BREAK
_LEFT, _RIGHT, _COMMA, _COLON, _SEMICOLON, _EQUALS = b"(),:;="
_BRACKET, _UNBRACKET, _QUOTE, _DOUBLE_QUOTE, _STAR, _SPACE, _TAB, _LF, _CR = b"[]'\"* \t\n\r"
_MINUS, _PLUS, _POINT, _ZERO, _LOWER_A = b"-+.0a"


def _code(word: bytes) -> int:
    return int.from_bytes(word[:7], "big")


_TREE_COMMANDS = (_code(b"tree"), _code(b"utree"))
_NOT_NUMBERS = tuple(map(_code, (b"nan", b"na", b"inf", b"infinity", b"none", b"null", b"?")))


class Labels(NamedTuple):
    """Distinct labels: number i is ``pool[bounds[i, 0]:bounds[i, 1]]``, and `used[0]` are in use.

    Each starts on a multiple of 8 bytes, to be compared through `words`, the pool as int64.
    """

    pool: Array
    words: Array
    bounds: Array
    slots: Array
    used: Array

    @classmethod
    def empty(cls, capacity: int) -> "Labels":
        """A table for `capacity` labels, which is a power of two."""
        words, bounds = np.empty(4 * capacity, np.int64), np.zeros((capacity + 1, 2), np.int64)
        slots, used = np.zeros(4 * capacity, np.int32), np.zeros(1, np.int64)
        return cls(words.view(np.uint8), words, bounds, slots, used)


@inline
def _at(text: Array, place: int) -> int:
    return np.int64(text[np.uint64(place)]) if place < len(text) else _EOF  # type: ignore[return-value]


@inline
def _kind(text: Array, place: int) -> int:
    return _KINDS[np.uint64(_at(text, place))]


@inline
def _skip(text: Array, place: int, kinds: int) -> int:
    while _kind(text, place) & kinds:
        place += 1
    return place


@inline
def _skip_number(text: Array, place: int) -> int:
    if _kind(text, place) & _DIGIT and _at(text, place + 1) == _POINT:
        place += 2
    return _skip(text, past_digits(text, place), _NUMBER)


@inline
def _skip_comment(text: Array, place: int) -> int:
    """From a '[' to just past its ']'. Past the end of the text if there is none."""
    depth = 1
    while depth:
        place = to_bracket(text, place + 1)
        while place < len(text) and (text[np.uint64(place)] - _BRACKET) & ~2:
            place += 1
        if place >= len(text):
            break
        depth += 1 if _at(text, place) == _BRACKET else -1
    return place + 1


@inline
def _skip_gap(text: Array, place: int) -> int:
    """Past white space and comments."""
    while True:
        place = _skip(text, place, _BLANK | _BREAK)
        if _at(text, place) != _BRACKET:
            return place
        place = _skip_comment(text, place)


@helper
def _skip_to(text: Array, place: int, stop: int) -> int:
    """To the next `stop` or ';' outside comments and quotes."""
    in_word = False
    while place < len(text) and _at(text, place) != stop and _at(text, place) != _SEMICOLON:
        char = _at(text, place)
        if char == _BRACKET:
            place = _skip_comment(text, place)
            continue
        if not in_word and char in (_QUOTE, _DOUBLE_QUOTE):
            place += 1
            while place < len(text) and _at(text, place) != char:
                place += 1
        else:
            in_word = _kind(text, place) & _WORD != 0 and char != _EQUALS
        place += 1
    return place


@helper
def _keyword(text: Array, start: int, end: int) -> int:
    """A word as `_code` gives it, in lower case."""
    code = 0
    for place in range(start, min(end, start + 7)):
        code = code << 8 | _at(text, place) | 32
    return code


@jit
def count_lines(text: Array, start: int, end: int) -> int:
    """The line ends (LF, CR or CRLF) in a stretch of text."""
    total = 0
    for place in range(start, min(end, len(text) - 1)):
        char, after = text[np.uint64(place)], text[np.uint64(place + 1)]
        total += (char == _LF) | ((char == _CR) & (after != _LF))
    return total + (start < len(text) <= end and _kind(text, len(text) - 1) == _BREAK)


@inline
def _append(pool: Array, filled: int, char: int) -> int:
    pool[np.uint64(min(filled, len(pool) - 1))] = char
    return filled + 1


@inline
def _read_label(text: Array, place: int, pool: Array, filled: int) -> tuple[int, int, bool]:
    """Copy a label to the pool, as far as it fits, and pass the gap after it.

    Returns the new place, the pool's new fill, and whether unquoted words were joined.
    """
    quote, spaced = _at(text, place), False
    if quote in (_QUOTE, _DOUBLE_QUOTE):
        while place < len(text):
            place += 1
            if _at(text, place) == quote:
                place += 1
                if _at(text, place) != quote:
                    break
            filled = _append(pool, filled, _at(text, place))
        return _skip_gap(text, place), filled, spaced
    while True:
        while _kind(text, place) & _WORD:
            if place + LABEL_STEP <= len(text) and filled + LABEL_STEP <= len(pool):
                count = copy_label(text, place, pool, filled)
                place, filled = place + count, filled + count
            else:
                place, filled = place + 1, _append(pool, filled, _at(text, place))
        if _at(text, place) == _BRACKET:
            place = _skip_comment(text, place)
        elif _at(text, place) == _SPACE and _kind(text, _skip(text, place, _BLANK)) & _WORD:
            place, spaced = _skip(text, place, _BLANK), True
            filled = _append(pool, filled, _SPACE)
        else:
            return _skip_gap(text, place), filled, spaced


@inline
def _intern_label(labels: Labels, end: int) -> int:
    """The number of the label just copied to the pool, or -1 if the table is full."""
    words, bounds, slots, count = labels.words, labels.bounds, labels.slots, labels.used[0]
    start = bounds[count, 0]
    if end + 8 >= len(labels.pool) or count == len(bounds) - 1:
        return -1
    own, n_words = shift(pointer(words), start >> 3), (end - start + 7) >> 3
    own[n_words - 1] &= ~(-1 << 8 * ((end - 1) & 7) << 8)  # Zeros fill the last word.
    digest = 0
    for word in each(n_words):
        digest = (digest ^ own[word] ^ own[word] >> 32) * 0x2545F4914F6CDD1D
    slot = (digest >> 32) & (len(slots) - 1)
    while slots[slot]:
        number = slots[slot] - 1
        if bounds[number, 1] - bounds[number, 0] == end - start:
            other, differ = shift(pointer(words), bounds[number, 0] >> 3), 0
            for word in each(n_words):
                differ |= own[word] ^ other[word]
            if not differ:
                return number
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = labels.used[0] = count + 1
    bounds[count, 1], bounds[count + 1, 0] = end, (end + 7) & -8
    return count


@helper
def _is_fraction(text: Array, start: int, comma: int) -> bool:
    """Whether the text from `start` is a whole number, a comma, and digits with no length."""
    start += _at(text, start) == _MINUS
    if start == comma or _skip(text, start, _DIGIT) != comma or not _kind(text, comma + 1) & _DIGIT:
        return False
    after = _at(text, _skip_gap(text, _skip(text, comma + 1, _NUMBER)))
    return after in (_COMMA, _RIGHT, _SEMICOLON)


@inline
def _is_split_support(text: Array, start: int) -> bool:
    """Whether the text from `start` is like 0,95."""
    if _at(text, start) != _ZERO or _at(text, start + 1) != _COMMA:
        return False
    end = _skip(text, start + 2, _DIGIT)
    return end > start + 2 and not _kind(text, end) & _WORD


@inline
def _emit(postfix: Array, marks: Array, filled: int, value: int, length: int, tail: int) -> int:
    postfix[np.uint64(filled)] = value
    if len(marks):
        marks[np.uint64(filled), LENGTH], marks[np.uint64(filled), TAIL] = length, tail
    return filled + 1


@helper
def _scan_tree(
    text: Array, place: int, labels: Labels, postfix: Array, marks: Array, filled: int, stack: Array
) -> tuple[int, int, int]:
    """Read from a tree's first '(' to its end. Returns a status, the place and the new fill."""
    depth, children, named_tips = 0, 0, False
    while True:
        while _at(text, place) == _LEFT:
            stack[depth] = children
            depth, children = depth + 1, 0
            place = _skip_gap(text, place + 1)
        is_tip, tail = True, NOWHERE
        while True:
            # Each pass reads the label and length of a tip, or of a node that has just closed.
            begun, entry = place, labels.bounds[labels.used[0], 0]
            place, end, spaced = _read_label(text, place, labels.pool, entry + 1)
            if is_tip:
                if end == entry + 1:
                    return _UNCLOSED if _at(text, place) == _SEMICOLON else _NO_LABEL, place, 0
                named_tips = not _kind(text, begun) & _DIGIT
            elif named_tips and _is_split_support(text, begun):
                return _DECIMAL_COMMA, begun, 0
            if is_tip or (children == 1 and end > entry + 1):
                labels.pool[entry] = TIP if is_tip else ANCESTOR
                number = _intern_label(labels, end)
                if number < 0:
                    return FULL, begun, 0
                length = NOWHERE if is_tip else ZERO_LENGTH
                filled = _emit(postfix, marks, filled, number, length, NOWHERE)
                children += 1
            measured = len(marks) > 0 and _at(text, place) == _COLON
            if not is_tip:
                if children > 1 or measured:
                    filled = _emit(postfix, marks, filled, -children, NOWHERE, tail)
                depth -= 1
                children = stack[depth] + 1
            while _at(text, place) == _COLON:
                begun = _skip_gap(text, place + 1)
                if measured:  # Extended Newick has more fields after the length.
                    marks[np.uint64(filled - 1), LENGTH], measured = begun, False
                place = _skip_number(text, begun)
                if _kind(text, place) & _WORD:
                    begun += _at(text, begun) == _MINUS or _at(text, begun) == _PLUS
                    place = _skip(text, place, _WORD)
                    if _keyword(text, begun, place) not in _NOT_NUMBERS:
                        return _BAD_LENGTH, place, 0
                elif _at(text, place) == _COMMA and _is_fraction(text, begun, place):
                    return _DECIMAL_COMMA, begun, 0
                place = _skip_gap(text, place)
            char = _at(text, place)
            if not depth:
                return _UNOPENED if char in (_RIGHT, _COMMA) else _TREE, place, filled
            if char == _COMMA:
                place = _skip_gap(text, place + 1)
                break
            if char != _RIGHT or (is_tip and spaced and children == 1):
                return _UNCLOSED if char == _SEMICOLON else _NO_COMMA, place, 0
            place, tail, is_tip = _skip_gap(text, place + 1), place + 1, False


@jit
def scan(
    text: Array,
    place: int,
    line: int,
    final: bool,
    dialect: int,
    labels: Labels,
    postfix: Array,
    marks: Array,
    stack: Array,
    found: Array,
) -> tuple[int, int, int, int, int]:
    """Read trees from `place`, which is on line `line`, until something else comes up.

    `final` says that the file ends with this text. `postfix` and `stack` need an entry for each
    byte, and `marks` a row or none at all. Returns the status; the trees read; the place and line
    at which the first unread statement starts; and the place of the fault, or of the command's end.
    In a table, a row without a tree is a command, and a tree's name is its whole row.
    """
    count, filled = 0, 0
    while count < len(found):
        start = name_start = name_end = place
        place = _skip_gap(text, place)
        if _at(text, place) == 0xEF and _at(text, place + 1) == 0xBB:  # A byte-order mark.
            place = _skip_gap(text, place + 3)
        if place >= len(text):
            return END if final and place == len(text) else PARTIAL, count, start, line, place
        status = _TREE
        if _at(text, place) == _SEMICOLON:
            line += count_lines(text, start, place)
            place += 1
            continue
        if dialect == TABLE:
            name_start = place
            while _at(text, place) != _LEFT and _kind(text, place) != _BREAK and place < len(text):
                place += 1
            if _kind(text, place) == _BREAK:
                return COMMAND, count, start, line, place
        elif dialect != NEWICK:
            end = place
            while 0 <= (_at(text, end) | 32) - _LOWER_A < 26:
                end += 1
            if dialect == NEXUS_OTHER or _keyword(text, place, end) not in _TREE_COMMANDS:
                place = _skip_to(text, place, _SEMICOLON)
                return COMMAND if place < len(text) else PARTIAL, count, start, line, place
            name_start = _skip_gap(text, end)
            if _at(text, name_start) == _STAR:
                name_start = _skip_gap(text, name_start + 1)
            place = name_end = _skip_to(text, name_start, _EQUALS)
            if _at(text, place) == _EQUALS:
                place = _skip_gap(text, place + 1)
            else:
                status = _NO_EQUALS
        opened = place
        if status == _TREE and _at(text, place) != _LEFT:
            status = _NO_TREE
        if status == _TREE:
            status, place, filled = _scan_tree(text, place, labels, postfix, marks, filled, stack)
        closed = _at(text, place) == _SEMICOLON
        if status == _TREE and not closed and place < len(text):
            status = _NO_SEMICOLON
        if status == _TREE and dialect == TABLE:
            while place < len(text) and _kind(text, place) != _BREAK:
                status = _TWO_TREES if _at(text, place) == _LEFT else status
                place += 1
            name_end, closed = place, False
        if place >= len(text) and status != FULL and not (final and status == _TREE):
            status = PARTIAL
        if place > len(text) and status == _TREE:  # A comment is still open.
            status = PARTIAL
        if status != _TREE:
            return status, count, start, line, place
        place += closed
        line += count_lines(text, start, opened)
        record = found[count]
        record[START], record[NAME_START], record[NAME_END] = start, name_start, name_end
        record[OPEN], record[LINE], record[POSTFIX_END] = opened, line, filled
        line += count_lines(text, opened, place)
        count += 1
    return FULL, count, place, line, -1
