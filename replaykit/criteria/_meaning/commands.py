"""Tools that run whatever they are given, in SQL, a shell or HTTP: one call reads, the next writes.

Whatever is not known to read is taken to write. These lists are part of the scenario format.
"""

import re
import shlex
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Literal

from replaykit._runs.model import ToolCall
from replaykit._runs.values.tree import Plain
from replaykit.criteria._meaning.effects import is_named, is_write_verb, name_words

_RUNNER = re.compile(
    "bash|cli|cmd|command|exec|execute|git|http|kubectl|p?sql|query|request|run|sh|shell|terminal"
)
_SHELL_NAMES = "args|argv|cmd|command|script"
_CODE_NAMES = "code|expr|expression|filter|formula|pattern|regex|str|string"
_CRON = re.compile(r"(?=.*\*)[\d*/,-]+( [\w*/,?-]+){4,5}")

_SQL = re.compile(
    r"""\s*( select\s.*(\bfrom\b|[(;]) | select\s+\d | with\s.*\bas\s*\(
           | insert\s+(or\s+\w+\s+)?into\s
           | update\s+\S+\s+set\s | delete\s+from\s | truncate\s
           | (create|drop|alter|show)\s+(unique\s+)?(table|index|view|schema|database)s?\b )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_SQL_READ = re.compile(r"\s*(select|with|show|describe|explain|pragma \w+\()", re.IGNORECASE)
_SQL_CHANGE = re.compile(
    r"\b(insert|update|delete|merge|into|drop|alter|create|truncate|(set|next)val|pg_\w+(?=\())\b",
    re.IGNORECASE,
)
_STRING = re.compile(r"'(?:[^']|'')*'")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[\w.]+|\S""")

_READING = re.compile(
    r"""( cat | cd | cut | df | diff | du | echo | file | find | free | grep | head | jq | ls | nl
        | ps | pwd | rg | stat | tail | tree | uname | uptime | wc | which | whoami | sort
        | sed\ -n\ [\d,$]+p | (python3?\ -m\ )?(pytest|mypy) | (npm|go|cargo|make)\ test
        | git\ (blame|diff|grep|log|ls-files|rev-parse|show|status) | git\ branch$
        | kubectl(\ -n\ \S+)?\ (describe|get|logs|top|rollout\ status)
        | docker\ (images|inspect|logs|ps) | systemctl\ status | terraform\ (plan|show)
        )(\ |$)""",
    re.VERBOSE,
)
_CHANGING_OPTION = re.compile(r" (-delete|-exec|-ok|-fprint|-fls|--output=)|^sort.* -o|^sed.* -i")
_DISCARDED_OUTPUT = re.compile(r"\d?> ?(/dev/null|&\d)")
_SEPARATORS = ("&&", "||", "|", ";", "\n")


def runs_commands(tool: str) -> bool:
    """`run_sql` does. `save_query` is given a statement too, but does something else with it."""
    others = [word for word in name_words(tool) if not _RUNNER.fullmatch(word)]
    return others != name_words(tool) and not any(map(is_write_verb, others))


def command_effect(call: ToolCall) -> Literal["read", "write"] | None:
    """What a call's command does. None if it has none."""
    reads = list(_readings(call)) if runs_commands(call.name) else []
    return ("read" if all(reads) else "write") if reads else None


def language_of(name: str, text: str) -> Literal["sql", "shell", "code"] | None:
    """What an argument is written in, if it is for a machine to read."""
    if is_named(name, "sql") or (
        is_named(name, f"query|statement|{_SHELL_NAMES}") and _SQL.match(text)
    ):
        return "sql"
    if is_named(name, _SHELL_NAMES):
        return "shell"
    is_line = "\n" not in text.strip() and re.search(r"[=+*<>{}\[]|\w\(| [-/] ", text)
    return "code" if (is_line and is_named(name, _CODE_NAMES)) or _CRON.fullmatch(text) else None


def sql_subjects(statement: str) -> list[str]:
    """The tables and the texts that a query is about."""
    tables = re.findall(r"(?i)\b(?:from|join)\s+([\w.]+)(?![\w.)])", _STRING.sub("", statement))
    texts = [each.strip("'% ") for each in _STRING.findall(statement)]
    return list(dict.fromkeys(filter(None, [*tables, *texts])))


def code_meaning(text: Plain) -> Hashable:
    """The same for any spacing and, in SQL, for any case outside quotes."""
    if not isinstance(text, str):
        return None
    if not _SQL.match(text):
        return tuple(_TOKEN.findall(text))
    tokens = _TOKEN.findall(text.strip().rstrip(";"))
    return tuple(token if token[0] in "'\"" else token.casefold() for token in tokens)


def shell_meaning(text: Plain) -> Hashable:
    """The same for any quoting, order of options and wording of a `-m` message."""
    return tuple(map(_command_meaning, _commands(text))) if isinstance(text, str) else None


def _readings(call: ToolCall) -> Iterator[bool]:
    for name, value in call.plain_args.items():
        text = _command_line(value)
        if name == "method" and re.fullmatch("GET|HEAD|POST|PUT|PATCH|DELETE", text.upper()):
            yield text.upper() in ("GET", "HEAD")
        elif text and language_of(name, text) == "sql":
            yield _sql_reads(text)
        elif text and language_of(name, text) == "shell":
            yield _shell_reads(text) or _shell_reads(f"{call.name} {text}")


def _command_line(value: Plain) -> str:
    match value:
        case ["bash" | "sh", "-c" | "-lc", str(script)]:
            return script
        case list():
            return shlex.join(map(str, value))
    return value if isinstance(value, str) else ""


def _sql_reads(text: str) -> bool:
    statements = filter(str.strip, _STRING.sub("''", text).split(";"))
    return all(_SQL_READ.match(each) and not _SQL_CHANGE.search(each) for each in statements)


def _shell_reads(text: str) -> bool:
    commands = _commands(_DISCARDED_OUTPUT.sub("", text))
    if re.search(r"[$<]\(|`", text) or any(
        re.fullmatch(r"[<>&|;()\n]+", word) and word not in _SEPARATORS
        for words in commands
        for word in words
    ):
        return False
    lines = [" ".join(word for word in words if word not in _SEPARATORS) for words in commands]
    return all(_READING.match(line) and not _CHANGING_OPTION.search(line) for line in lines)


def _commands(text: str) -> list[list[str]]:
    """The words of each command, with the separator that ends it."""
    lexer = shlex.shlex(text.strip().rstrip(";"), posix=True, punctuation_chars="<>&|;()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            commands[-1].append(word)
            commands += [[]] * (word in _SEPARATORS)
    except ValueError:  # A quote is left open.
        return [["(", text]]
    return commands


def _command_meaning(words: list[str]) -> Hashable:
    """An option goes with the word after it, which may be its value."""
    parts: list[list[str]] = []
    for word in words:
        is_value = parts and len(parts[-1]) == 1 and parts[-1][0].startswith("-")
        if word.startswith("-"):
            parts.append(word.split("=", 1))
        elif is_value and word not in _SEPARATORS:
            is_message = words[0] == "git" and parts[-1][0] in ("-m", "-am", "--message")
            parts[-1].append("" if is_message else word)
        else:
            parts.append([word])
    options = Counter(tuple(part) for part in parts if part[0].startswith("-"))
    operands = tuple(part[0] for part in parts if not part[0].startswith("-"))
    return operands, frozenset(options.items())
