"""Whether a regular expression that a model wrote could hang a verdict.

Python's engine backtracks and cannot be interrupted, so a pattern is judged by its form and never
tried. We multiply the choices that the engine may have to try at one place in a text, and refuse
too many. That refuses some harmless patterns too, which costs a second question at worst.
"""

import re

_MOST_CHOICES = 20_000
_UNBOUNDED = 1000
"""What a `*` or `+` counts as. One of them is within the limit, and two are not."""
_LONGEST = 300
_PIECE = re.compile(
    r"""(?P<atom> \\. | \[\^?\]?(?:\\.|[^\]\\])*\] | \(\?[ims]+\) | \((?:\?(?:[:=!]|<[=!]))? | . )
        (?P<repeat> [*+?] | \{\d*,?\d*\} )? [?+]?""",
    re.VERBOSE | re.DOTALL,
)
_NUMBERED_ESCAPE = re.compile(r"\\[\dxuUN]")
"""A back-reference, or a letter by its code, which can as well be written out."""
_LITERAL = re.compile(r"\\\W|[^\\.^$|()\[]")


def may_hang(pattern: str) -> bool:
    """*pattern* must be one that compiles."""
    pieces = list(_PIECE.finditer(pattern))
    choices = 1
    branches = [1]
    for place, piece in enumerate(pieces):
        atom, repeat = piece["atom"], piece["repeat"]
        is_group_edge = atom.startswith(("(", ")"))
        if is_group_edge and repeat and atom + repeat != ")?":
            return True  # A repeated group, or a `(?` that we do not follow.
        if _NUMBERED_ESCAPE.fullmatch(atom):
            return True
        if atom == "|":
            branches[-1] += 1
        elif atom == ")":
            choices *= branches.pop()
        elif atom.startswith("(") and not atom.endswith(")"):
            branches.append(1)
        if repeat and (is_group_edge or not _is_fenced(pieces, place)):
            choices *= _counts(repeat)
    return len(pattern) > _LONGEST or choices * branches[0] > _MOST_CHOICES


def _counts(repeat: str) -> int:
    """How many numbers of repetitions a quantifier allows."""
    if repeat == "?":
        return 2
    least, comma, most = repeat.strip("{}").partition(",")
    if repeat in "*+" or (comma and not most):
        return _UNBOUNDED
    return int(most) - int(least or 0) + 1 if comma else 1


def _is_fenced(pieces: list[re.Match[str]], place: int) -> bool:
    r"""Whether a repeat stands between letters that it cannot take, as the first in `\d+\.\d+`."""
    neighbours = [*pieces[max(place - 1, 0) : place], *pieces[place + 1 : place + 2]]
    for piece in neighbours:
        if _is_an_end(piece):
            continue
        if piece["repeat"] or not _LITERAL.fullmatch(piece["atom"]):
            return False
        for flags in (re.NOFLAG, re.IGNORECASE | re.DOTALL):
            if re.fullmatch(pieces[place]["atom"], piece["atom"][-1], flags):
                return False
    return True


def _is_an_end(piece: re.Match[str]) -> bool:
    """Whether it is the `^` that opens the pattern, or the `$` that closes it."""
    before, after = piece.string[: piece.start()], piece.string[piece.end() :]
    if piece[0] == "^":
        return bool(re.fullmatch(r"(\(\?[ims]+\))?", before))
    return piece[0] == "$" and not after
