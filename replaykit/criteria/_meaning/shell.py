"""Shell commands: whether one only reads, and when two are the same.

A line is split into its commands as a shell would split it. It reads if each of them is known to
read, and nothing is redirected into a file.
"""

import shlex
from collections import Counter
from collections.abc import Hashable

from replaykit._runs.values.tree import Plain
from replaykit.criteria._meaning.scripts import without_asides
from replaykit.criteria._meaning.version2 import Version2
from replaykit.criteria._meaning.versions import LATEST, Words


def shell_reads(text: str, words: Words = LATEST) -> bool:
    if words.substitution.search(text):
        return False
    for command in commands_in(words.discarded_output.sub("", text), words):
        parts = [part for part in command if part not in words.separators]
        if any(_is_punctuation(part, words) for part in parts):
            return False
        line = " ".join(parts)
        if not words.reading_command.match(line) or words.changing_option.search(line):
            return False
    return True


def shell_meaning(text: Plain, words: Words = LATEST) -> Hashable:
    """The same for any quoting, order of options and wording of a `-m` message."""
    if not isinstance(text, str):
        return None
    if isinstance(words, Version2):
        text = without_asides(text, words)
    return tuple(_command_meaning(command, words) for command in commands_in(text, words))


def commands_in(text: str, words: Words = LATEST) -> list[list[str]]:
    """The words of each command, with the separator that ends it."""
    lexer = shlex.shlex(
        text.strip().rstrip(";"), posix=True, punctuation_chars=words.shell_punctuation
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for part in lexer:
            commands[-1].append(part)
            if part in words.separators:
                commands.append([])
    except ValueError:  # A quote is left open.
        return [["(", text]]
    return commands


def _is_punctuation(part: str, words: Words) -> bool:
    return bool(part) and not part.strip(words.shell_punctuation)


def _command_meaning(command: list[str], words: Words) -> Hashable:
    """An option goes with the word after it, which may be its value."""
    parts: list[list[str]] = []
    for word in command:
        follows_an_option = parts and len(parts[-1]) == 1 and parts[-1][0].startswith("-")
        if word.startswith("-"):
            parts.append(word.split("=", 1))
        elif follows_an_option and word not in words.separators:
            is_message = parts[-1][0] in words.message_options.get(command[0], ())
            parts[-1].append("" if is_message else word)
        else:
            parts.append([word])
    options = Counter(tuple(part) for part in parts if part[0].startswith("-"))
    operands = tuple(part[0] for part in parts if not part[0].startswith("-"))
    return operands, frozenset(options.items())
