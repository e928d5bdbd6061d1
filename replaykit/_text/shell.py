"""Shell scripts: whether one only reads, and when two are the same command.

A script reads if each of its commands is known to read, and nothing is redirected into a file.
Substitutions are taken out first and judged as scripts of their own. `find -exec`, `xargs`, `sh -c`
and `ssh` are judged by what they run, and a program such as `docker` or `aws` by its verb.
"""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Hashable, Mapping

from replaykit._run.tree import Plain
from replaykit._text.vocabulary import word_set

_DEEPEST = 8
_SHELLS = word_set("bash sh")
_SCRIPT_OPTIONS = word_set("-c -lc")
_SEPARATORS: tuple[str, ...] = ("&&", "||", "|", ";", "\n")
_SUBSTITUTION = re.compile(r"[$<]\(|`")
_SHELL_TOKEN = re.compile(
    r"""(?P<comment> \#[^\n]* )
      | (?P<operator> \d?>>?&?|&>|<<<|<<|<|&&|\|\||[|;&()\n] )
      | (?P<word> (?: '[^']*' | "(?:\\.|[^"\\])*" | \\. | [^\s'"\\<>&|;()] )+ )
      | (?P<stray> \S )""",
    re.VERBOSE | re.DOTALL,
)
# Quotes that keep their text as it is, arithmetic, or the innermost command within a command.
_SHELL_NESTING = re.compile(
    r"""(?<!\w)'[^'"]*' | \\. | \$\(\( [^()`]* \)\)
      | [$<>]\( (?P<inner> (?:'[^']*'|[^()'])* ) \)
      | `(?P<ticked> [^`]* )`""",
    re.VERBOSE | re.DOTALL,
)
_SHELL_KEYWORDS = word_set("! { } do done elif else fi if then time until while sudo")
# After one of these, a command may be part of something larger.
_SHELL_OPENINGS = word_set("( & << { case for if until while")
_HARMLESS_TARGETS = word_set("/dev/null /dev/stdout /dev/stderr 1 2")
# The programs that run another command after their options, with the options that take a value.
_COMMAND_WRAPPERS = {"xargs": ("-I", "-n", "-P", "-d", "-L", "-s"), "nice": ("-n",)}
_READING_COMMAND = re.compile(
    r"""( \[\[? | awk | base64 | basename | bc | cal | cat | cd | cksum | cmp | column | comm | curl
        | cut | date | df | diff | dig | dirname | du | echo | [ef]?grep | env$ | exit | expr
        | false | file | find | findmnt | fold | free | getent | groups | head | hexdump | host
        | hostname(\ -\w+)?$ | id | join | journalctl | jq | less | locate | ls | lsblk | lscpu
        | lsof | md5sum | more | netstat | nl | nproc | nslookup | od | paste | pgrep | ping
        | printenv | printf | ps | pstree | pwd | read | readlink | realpath | rev | rg | sed | seq
        | sha\d+sum | sleep | sort | ss | stat | strings | tac | tail | tee$ | test | top\ -b\w*
        | tr | tree | true | type | uname | uniq | uptime | vmstat | w | wc | whereis | which | who
        | whoami | zcat | zgrep | dpkg\ -[lLs] | nginx\ -[tT]$ | terraform\ (plan|show)
        | (python3?\ -m\ )?(pytest|mypy) | (npm|go|cargo|make)\ test
        | crontab(\ -u\ \S+)?\ -l(\ -u\ \S+)?$
        | ip(\ -(4|6|br|s))*\ (a|addr|address|link|r|route)($|\ show|\ list)
        | redis-cli(\ -[hnp]\ \S+)*\ (?i:dbsize|exists|get|info|keys|ping|ttl) )(\ |$)""",
    re.VERBOSE,
)
# What makes one of those commands write after all.
_CHANGING_OPTION = re.compile(
    r"""\ (-delete|-fprint|-fls) | ^sort\b.*\ -\w*o | ^date\b.*\ (-s|--set)
      | ^(?!(aws|az|helm|journalctl|kubectl)\ ).*\ --output=  # For these, it is a format.
      | ^journalctl\b.*\ --(cursor-|fl|rel|rot|se|sm|sy(?!s)|up|va)
      | ^aws\b.*\ get-\S+(.*\ ([^-\s]|--\S+=)\S*)?\ [^-\s]  # An operand is a file to write.
      | ^sed\b.*( \ -\w*i | \ --in-place | [\ ;/\d$][gp]*(w\ |e(\ |$)) )
      | ^awk\b.*( system | \ -i | \bprintf?\b[^;}]*[>|] | \|\ *getline )
      | ^uniq(\ -\S+(\ \d+)?)*+\ \S+\ [^-]
      | ^curl\b.*\ ( -[a-zA-Z]*[dFToOK] | (-[a-zA-Z]*X|--request)(?![\ =]?(GET|HEAD))
                   | --(data|form|json|upload|output|remote|config) )""",
    re.VERBOSE | re.DOTALL,
)
# Programs that take a verb, with all that may stand between their name and it. The verb's place
# has to be known, or `helm uninstall list` would read.
_BEFORE_SUBCOMMAND: Mapping[str, str] = {
    "apt": "",
    "aws": r"(--(output|profile|region)[ =]\S+ )*\w[\w-]* ",
    "brew": "(services )?",
    "conda": "(env )?",
    "dnf": "",
    "docker": r"(--context[ =]\S+ )?((container|context|image|network|node|service|stack|system"
    r"|volume) |compose ((-f|-p|--file|--profile|--project-name)[ =]\S+ )*)?",
    "docker-compose": r"((-f|-p|--file|--profile|--project-name)[ =]\S+ )*",
    "gh": "((auth|cache|gist|issue|label|pr|release|repo|run|secret|variable|workflow) )?",
    "git": r"(-C \S+ |--no-pager )*((config|remote|stash|submodule|worktree) )?",
    "helm": r"((-n|--namespace|--kube-context)[ =]\S+ )*((plugin|repo) )?",
    "kubectl": r"((-n|--namespace|--context|--kubeconfig)[ =]\S+ )*((auth|config|rollout) )?",
    "npm": "(-g )?(config )?",
    "pip": "((cache|config) )?",
    "pip3": "((cache|config) )?",
    "podman": "((container|image|network|pod|system|volume) )?",
    "service": r"\w\S* ",
    "systemctl": "(--(no-pager|quiet|user) )*",
    "terraform": "(state|workspace) ",
    "uv": "(pip|python|tool) ",
    "yum": "",
}
_READING_SUBCOMMAND = (
    r"(describe|get|list|ls|show)(-[\w-]+)?|is-[\w-]+|diff|info|inspect|logs?|outdated|ps"
    r"|search|stats|status|top|view|whoami"
)
# Reads that are one program's own. Another may change something with that word, as
# `systemctl freeze` and `npm version` do.
_OWN_SUBCOMMANDS: Mapping[str, str] = {
    "docker": "history|images|version",
    "gh": "checks",
    "git": r"blame|grep|rev-list|rev-parse|shortlog|--get(-all)?|--list|remote( -v)?$"
    r"|(branch|tag)( (-[alrv]+|--all|--list|--show-current))*$",
    "helm": "history|version",
    "kubectl": "api-resources|can-i|cluster-info$|current-context|events|explain|history|version",
    "pip": "check|freeze",
    "pip3": "check|freeze",
    "systemctl": "cat",
}
# These two have groups of any depth before the verb. In `gcloud`, those are in the plural. In
# `az`, only options come after the verb.
_CLOUD_READS = (
    r"gcloud( alpha| beta)? \w[\w-]*( (?!(abandon|add|attach|create|delete|detach|get|recreate"
    r"|remove|set|start|stop|update)-)\w[\w-]*(?<!s)s)* (describe|get-value|list)( |$)",
    r"az( (?!(build|run|set|unset|upload) )\w[\w-]*)+ (list|show)(-[\w-]+)?( -|$)",
)


def script_reads(script: str) -> bool:
    """Check whether a script is known to only read."""
    outer, inner = _without_substitutions(script.replace("\\\n", " "))
    for text in (outer, *inner):
        commands = _simple_commands(text)
        if commands is None or not all(map(_command_reads, commands)):
            return False
    return True


def shell_meaning(text: Plain) -> Hashable:
    """Return a key that is the same for any quoting, order of options and `git` message."""
    if not isinstance(text, str):
        return None
    return tuple(map(_command_meaning, _commands_in(_without_diagnostics(text))))


def command_line(value: Plain) -> str:
    """Return an argument as one line for a shell, even if it was given as a list of words."""
    match value:
        case [str(shell), str(option), str(script)] if (
            shell in _SHELLS and option in _SCRIPT_OPTIONS
        ):
            return script
        case list():
            return shlex.join(map(str, value))
    return value if isinstance(value, str) else ""


# Whether a script reads


def _without_substitutions(script: str) -> tuple[str, list[str]]:
    """Return the script with a plain word in place of each substitution, and their commands."""
    inner: list[str] = []

    def take_out(match: re.Match[str]) -> str:
        command = match["inner"] or match["ticked"]
        if command and "$(" in command:
            # It holds arithmetic or quotes that hid another one.
            command, deeper = _without_substitutions(command)
            inner.extend(deeper)
        if command:
            inner.append(command)
        return "_" if command or match[0].startswith("$") else match[0]

    for _ in range(_DEEPEST):
        script, before = _SHELL_NESTING.sub(take_out, script), script
        if script == before:
            break
    return script, inner


def _simple_commands(text: str) -> list[list[str]] | None:
    """Split a script into the words of each command. None if it writes a file or is unreadable."""
    commands: list[list[str]] = [[]]
    redirection = ""
    for token in _SHELL_TOKEN.finditer(text):
        operator, word = token["operator"], token["word"]
        if token["stray"] or operator == "<<":
            return None
        if word and '"' in word and _SUBSTITUTION.search(word) and word[0] != "'":
            return None  # Quotes hid it from the search for substitutions.
        if word and redirection:
            if ">" in redirection and word not in _HARMLESS_TARGETS:
                return None
            redirection = ""
        elif word:
            commands[-1] += shlex.split(word)
        elif operator and ("<" in operator or ">" in operator):
            redirection = operator
        elif operator:
            commands.append([])
    return commands


def _command_reads(command: list[str]) -> bool:
    """Check whether one command only reads, along with any commands that it runs."""
    start = 0
    while start < len(command) and _is_preamble(command[start]):
        start += 1
    if start == len(command) or command[start] == "for":
        return True
    name, *rest = command[start:]
    if name in _SHELLS and len(rest) > 1 and rest[0] in _SCRIPT_OPTIONS:
        return script_reads(rest[1])
    if name in _COMMAND_WRAPPERS:
        return _command_reads(_after_options(rest, _COMMAND_WRAPPERS[name]))
    if name == "ssh" and len(rest) > 1:
        host, *remote = rest
        has_options = host.startswith("-") or remote[0].startswith("-")
        return not has_options and script_reads(" ".join(remote))
    own, *executed = _split_at_exec(rest)
    line = " ".join([name, *own])
    is_known = _READING_COMMAND.match(line) or _has_reading_verb([name, *own])
    if not is_known or _CHANGING_OPTION.search(line):
        return False
    return all(_command_reads(each) for each in executed)


def _has_reading_verb(command: list[str]) -> bool:
    """Check whether a program that takes a verb, such as `git`, is given one that reads."""
    # A quoted value stays one word, so that no part of it is taken for the verb.
    line, program = " ".join(part.replace(" ", "_") for part in command), command[0]
    if program not in _BEFORE_SUBCOMMAND:
        return any(re.match(form, line) for form in _CLOUD_READS)
    verbs = "|".join(filter(None, [_READING_SUBCOMMAND, _OWN_SUBCOMMANDS.get(program)]))
    return bool(re.match(f"{program} {_BEFORE_SUBCOMMAND[program]}({verbs})( |$)", line))


def _is_preamble(word: str) -> bool:
    """Check whether a word is a keyword or an assignment, which stands before the command."""
    return word in _SHELL_KEYWORDS or bool(re.match(r"\w+=", word))


def _after_options(parts: list[str], with_value: tuple[str, ...]) -> list[str]:
    """Drop the leading options, and the values of those that take one."""
    start = 0
    while start < len(parts) and parts[start].startswith("-"):
        start += 2 if parts[start] in with_value else 1
    return parts[start:]


def _split_at_exec(parts: list[str]) -> list[list[str]]:
    """Return a command's own arguments, and then each command that `-exec` tells it to run."""
    own: list[str] = []
    found, current = [own], own
    for part in parts:
        if current is own and part in ("-exec", "-execdir", "-ok", "-okdir"):
            current = []
            found.append(current)
        elif current is not own and part in (";", "+"):
            current = own
        else:
            current.append(part)
    return found


# When two scripts are the same


def _without_diagnostics(script: str) -> str:
    """Remove what only shows how a script went: `2>&1`, or a read after its last write.

    A read before a write stays, since it may be the write's condition, input or folder.
    """
    tokens = list(_SHELL_TOKEN.finditer(script))
    if "`" in script or any(token[0] in _SHELL_OPENINGS for token in tokens):
        return script
    for operator, target in reversed(list(itertools.pairwise(tokens))):
        if _is_harmless_redirection(operator["operator"] or "", target[0]):
            script = script[: operator.start()] + script[target.end() :]
    end = len(script)
    for token in reversed(list(_SHELL_TOKEN.finditer(script))):
        if token["operator"] in _SEPARATORS:
            if not script_reads(script[token.end() : end]):
                return script[:end]
            end = token.start()
    return script if script_reads(script[:end]) else script[:end]


def _is_harmless_redirection(operator: str, target: str) -> bool:
    """Check whether output is only discarded, or sent to another standard stream."""
    # Without the `&`, a number is the name of a file.
    is_file = target.isdigit() and not operator.endswith("&")
    return ">" in operator and target in _HARMLESS_TARGETS and not is_file


def _commands_in(text: str) -> list[list[str]]:
    """Split a script into the words of each command, with the separator that ends it."""
    lexer = shlex.shlex(text.strip().rstrip(";"), posix=True, punctuation_chars="<>&|;()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for part in lexer:
            commands[-1].append(part)
            if part in _SEPARATORS:
                commands.append([])
    except ValueError:  # A quote is left open.
        return [["(", text]]
    return commands


def _command_meaning(command: list[str]) -> Hashable:
    """Return a command's operands in order, and the set of its options with their values."""
    parts: list[list[str]] = []
    for word in command:
        follows_an_option = parts and len(parts[-1]) == 1 and parts[-1][0].startswith("-")
        if word.startswith("-"):
            parts.append(word.split("=", 1))
        elif follows_an_option and word not in _SEPARATORS:
            is_message = command[0] == "git" and parts[-1][0] in ("-m", "-am", "--message")
            parts[-1].append("" if is_message else word)
        else:
            parts.append([word])
    options = Counter(tuple(part) for part in parts if part[0].startswith("-"))
    operands = tuple(part[0] for part in parts if not part[0].startswith("-"))
    return operands, frozenset(options.items())
