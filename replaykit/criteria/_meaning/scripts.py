"""Whether a shell script only reads, following it into its loops and the commands that it runs.

Each substitution is judged first and taken out. What is left is cut into simple commands, and each
of those must be known to read. `find -exec`, `xargs`, `sh -c` and `ssh` are judged by what they
run, and a program such as `docker` or `aws` by its verb.
"""

import itertools
import re
import shlex

from replaykit.criteria._meaning.version2 import Version2

_DEEPEST = 8


def script_reads(script: str, words: Version2) -> bool:
    outer, inner = _without_substitutions(script.replace("\\\n", " "), words)
    for text in (outer, *inner):
        commands = _simple_commands(text, words)
        if commands is None or not all(_command_reads(each, words) for each in commands):
            return False
    return True


def without_asides(script: str, words: Version2) -> str:
    """A script without what only shows how it went: `2>&1`, or a read after its last write.

    A read before a write stays, since it may be the write's condition, input or folder.
    """
    tokens = list(words.shell_token.finditer(script))
    if "`" in script or any(token[0] in words.shell_openings for token in tokens):
        return script
    for operator, target in reversed(list(itertools.pairwise(tokens))):
        if _is_harmless_redirection(operator["operator"] or "", target[0], words):
            script = script[: operator.start()] + script[target.end() :]
    end = len(script)
    for token in reversed(list(words.shell_token.finditer(script))):
        if token["operator"] in words.separators:
            if not script_reads(script[token.end() : end], words):
                return script[:end]
            end = token.start()
    return script if script_reads(script[:end], words) else script[:end]


def _is_harmless_redirection(operator: str, target: str, words: Version2) -> bool:
    # Without the `&`, a number is the name of a file.
    is_file = target.isdigit() and not operator.endswith("&")
    return ">" in operator and target in words.harmless_targets and not is_file


def _without_substitutions(script: str, words: Version2) -> tuple[str, list[str]]:
    """The script with a plain word in place of each substitution, and their commands."""
    inner: list[str] = []

    def take_out(match: re.Match[str]) -> str:
        command = match["inner"] or match["ticked"]
        if command and "$(" in command:
            # It holds arithmetic or quotes that hid another one.
            command, deeper = _without_substitutions(command, words)
            inner.extend(deeper)
        if command:
            inner.append(command)
        return "_" if command or match[0].startswith("$") else match[0]

    for _ in range(_DEEPEST):
        script, before = words.shell_nesting.sub(take_out, script), script
        if script == before:
            break
    return script, inner


def _simple_commands(text: str, words: Version2) -> list[list[str]] | None:
    """The words of each command. None if it writes to a file, or cannot be made out."""
    commands: list[list[str]] = [[]]
    redirection = ""
    for token in words.shell_token.finditer(text):
        operator, word = token["operator"], token["word"]
        if token["stray"] or operator == "<<":
            return None
        if word and '"' in word and words.substitution.search(word) and word[0] != "'":
            return None  # Quotes hid it from the search for substitutions.
        if word and redirection:
            if ">" in redirection and word not in words.harmless_targets:
                return None
            redirection = ""
        elif word:
            commands[-1] += shlex.split(word)
        elif operator and ("<" in operator or ">" in operator):
            redirection = operator
        elif operator:
            commands.append([])
    return commands


def _command_reads(command: list[str], words: Version2) -> bool:
    start = 0
    while start < len(command) and _is_preamble(command[start], words):
        start += 1
    if start == len(command) or command[start] == words.shell_loop:
        return True
    name, *rest = command[start:]
    if name in words.shells and len(rest) > 1 and rest[0] in words.script_options:
        return script_reads(rest[1], words)
    if name in words.command_wrappers:
        return _command_reads(_after_options(rest, words.command_wrappers[name]), words)
    if name == words.remote_shell and len(rest) > 1:
        host, *remote = rest
        has_options = host.startswith("-") or remote[0].startswith("-")
        return not has_options and script_reads(" ".join(remote), words)
    own, *executed = _split_at_exec(rest, words)
    line = " ".join([name, *own])
    is_known = words.reading_command.match(line) or _has_reading_verb([name, *own], words)
    if not is_known or words.changing_option.search(line):
        return False
    return all(_command_reads(each, words) for each in executed)


def _has_reading_verb(command: list[str], words: Version2) -> bool:
    # A quoted value stays one word, so that no part of it is taken for the verb.
    line = " ".join(part.replace(" ", "_") for part in command)
    return any(form.match(line) for form in words.subcommand_reads)


def _is_preamble(word: str, words: Version2) -> bool:
    return word in words.shell_keywords or bool(words.shell_assignment.match(word))


def _after_options(parts: list[str], with_value: tuple[str, ...]) -> list[str]:
    start = 0
    while start < len(parts) and parts[start].startswith("-"):
        start += 2 if parts[start] in with_value else 1
    return parts[start:]


def _split_at_exec(parts: list[str], words: Version2) -> list[list[str]]:
    """A command's own arguments, and then each command that it is told to run."""
    own: list[str] = []
    found, current = [own], own
    for part in parts:
        if current is own and part in words.exec_options:
            current = []
            found.append(current)
        elif current is not own and part in (";", "+"):
            current = own
        else:
            current.append(part)
    return found
