"""Version 2 of the meaning: what it adds to version 1, or reads in another way.

It follows a shell line into its loops and substitutions, reads Python programs, and knows the
words that the rules for a final answer and for the run's day need. Like version 1, it may never
change once it is released.
"""

import re
from collections.abc import Mapping
from functools import cached_property

from replaykit.criteria._meaning.version1 import Version1, numbered, word_set


class Version2(Version1):
    """The words and patterns that are new or changed, by what they are for."""

    number = 2

    # Numbers

    # Chinese and Japanese numerals need a counter after them, since they also spell plain words. A
    # letter is a scale only for money: `$4k` is 4000, and a `4K` screen is not.
    written_number = re.compile(
        r"""
        (?<![A-Za-z_\d.,〇一二三四五六七八九十百千万億数何])
        (?P<numerals>
            (?= [\d万億]{0,12} \d [十百千] ) (?: \d{1,4} [十百千万億]{1,2} ){1,8} (?:\d{1,3}(?!\d))?
          | [〇一二三四五六七八九十百千万億]{2,24}
            (?= [円元個个件人名台枚本冊回歳] | ドル | ユーロ )
          | [十百千] (?=円) )
        | (?P<money> (?<=[$€£¥₹]) | (?<=\b(?i:usd|eur|gbp|chf)\ ) | (?=[-−][$€£¥]) )?
        """
        + Version1.written_number.pattern
        + r"""
        (?: (?P<short> (?(money) (?i:k|mn?|bn?)
                              | (?i: k (?=\ ?(?:[€$£](?!\d)|usd|eur|gbp|chf|dollar)) ) ) )
            (?![A-Za-z\d]) )?
        """,
        re.VERBOSE,
    )
    scales: Mapping[str, int] = {
        **Version1.scales,
        "k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9,
        "十": 10, "百": 100, "千": 1000,
    }  # fmt: skip
    numeral_digits: Mapping[int, int] = str.maketrans("〇一二三四五六七八九", "0123456789")
    numeral_part = re.compile(r"\d+|.")
    # What may be so many thousands, as in `12k users`.
    maybe_thousands = re.compile(r"(?<![\w.,])(\d+(?:\.\d+)?)k\b")

    # Dates

    # In Dutch, Polish, Russian and Turkish.
    other_months: Mapping[str, int] = {
        **Version1.other_months,
        **numbered(
            """januari stycznia января ocak
            februari lutego февраля şubat
            maart marca марта mart
            april kwietnia апреля nisan
            mei maja мая mayıs
            juni czerwca июня haziran
            juli lipca июля temmuz
            augustus sierpnia августа ağustos
            september września сентября eylül
            oktober października октября ekim
            november listopada ноября kasım
            december grudnia декабря aralık"""
        ),
    }

    @cached_property
    def dates(self) -> tuple[re.Pattern[str], ...]:
        dashed = re.compile(r"(?<![\d-])(?P<d>\d\d?)-(?P<m>\d\d?)-(?P<y>\d{4})(?![\d-])")
        # Only its article tells the German `am 4.1.` from a decimal or a section's number.
        dotted = re.compile(
            r"""(?: (?<=\bam\ )(?<!\bi\ am\ ) | (?<=\b(?:vom|zum|den|dem)\ ) | (?<=\d\.\ bis\ ) )
                (?P<d>\d\d?) \. (?P<m>\d\d?) \. (?P<y>) (?!\w)""",
            re.IGNORECASE | re.VERBOSE,
        )
        # The first day of `8-12 February` has its month only after the last.
        ending = r"(?:st|nd|rd|th|\.)?"
        first_of_a_range = [
            re.compile(
                rf"""(?<![\w.:/-]) (?P<d>\d\d?)
                     (?= {ending} \ ?(?:[-\u2013]|to|bis|al|au)\ ? \d\d? {ending} \ (?:de\ |of\ )?
                         {month} (?:,?\ (?P<y>\d{{4}}))? )""",
                re.IGNORECASE | re.VERBOSE,
            )
            for month in (self.english_month, rf"(?P<m>{'|'.join(self.other_months)})\b")
        ]
        return (*super().dates, dashed, dotted, *first_of_a_range)

    clock_tools = word_set("clock date datetime day now time today")
    clock_fillers = word_set(
        "and check current get is it local s server system the todays utc what"
    )
    day_keys = "date|datetime|day|now|time|today"
    day_is_told = re.compile(
        r"\b(today|now|current (date|time|day)|date:|heute|hoy|aujourd)|今[日天]"
    )

    # Facts in a text

    # A decimal with its unit or scale, such as `1.5GB` or `$1.2M`, is no id.
    identifier = re.compile(
        rf"(?! \d+\.\d+[A-Za-z]+\b(?![-_/]) ) (?: {Version1.identifier.pattern} )",
        Version1.identifier.flags,
    )
    # Hex or base64, in which there is no fact to find.
    encoded_data = re.compile(r"(?<![\w+/=.-])[\w+/=.-]{200,}", re.ASCII)

    # The final answer

    answer_marker = re.compile(
        r"\b(answer|conclusion|antwort|respuesta|réponse|resposta|risposta|antwoord|ответ)"
        r"( to [\w ]{1,30}?)?\**( ?[:：]| (is|ist|es|est|é|è|lautet|should be|would be)\b:?)"
        r"|(答え|答案)[は是:：]|<answer>",
        re.IGNORECASE,
    )
    # A first word that stands by itself, as in `No, it is not` but not in `No problem`.
    opening_word = re.compile(r"\W*(\w+)\**( ?[,.!、。،]| ?[–—]| - |$)")
    paragraph_break = re.compile(r"\n\s*\n")
    question_marks = ("?", "？", "؟")
    colons = (":", "：")
    emphasis = re.compile(r"\*\*(.+?)\*\*")

    # The names of tools

    # A question that is answered with yes or no, a conversion and arithmetic change nothing.
    read_verbs = Version1.read_verbs | word_set(
        """are can contains does equals should was
        convert decode encode geocode
        divide multiply solve subtract sum"""
    )
    write_phrases = re.compile(
        Version1.write_phrases.pattern
        + r"|\bconvert (\w+ )?(account|balance|contact|funds|lead|money|quote|trial)"
    )
    # In a description, these lead from one thing that the tool does to the next.
    description_word = re.compile(r"[a-z]+|[,/.]")
    verb_joints = word_set(", / also and can or")
    # What follows one of these is what the caller may want, as in `Find an event to delete`.
    purpose_words = word_set("before for if so that to when whether which you")
    described_deeds = Version1.plain_deeds | word_set("edit insert modify overwrite send write")
    # A tool raises one of these to wait for a person, and is called again once they have answered.
    pauses = word_set("ApprovalRequired CallDeferred GraphInterrupt NodeInterrupt")

    # Commands

    runner_words = Version1.runner_words | word_set(
        "duckdb interpreter ipython mysql postgres python repl sqlite zsh"
    )
    sql = re.compile(
        Version1.sql.pattern + r"| \s*( (desc|describe|show|use)\s | explain\s | pragma\s )",
        Version1.sql.flags,
    )
    sql_read = re.compile(
        r"\s*\(*(select|with|show|desc|describe|explain|use|pragma \w+(\(|\s*$))\b", re.IGNORECASE
    )
    sql_change = re.compile(r"(?<!show )" + Version1.sql_change.pattern, re.IGNORECASE)
    graphql_mutation = re.compile(r"\bmutation\b[^{}]{0,400}\{\s*(?:\{\s*)?(?:\w+\s*:\s*)?(\w+)")
    graphql_query = re.compile(r"""(^|["'])\s*(\\n\s*)*(query\b[^{}]{0,400})?\{\s*(\{\s*)?\w""")

    # A tool that is named for its language has a command in its only text, whatever that is named.
    shell_tools = word_set("bash sh shell terminal zsh")
    sql_tools = word_set("duckdb mysql postgres psql sql sqlite")
    # The argument and value with which an editor's or a memory's one tool is told only to look.
    viewing_command = ("command", "view")
    # One tool for several jobs is told which to do, as in `calendar(action="list")`.
    action_names = word_set("action op operation")
    # Fewer than `read_verbs`: to `check` an item or to `select` one may well change it.
    looking_actions = word_set(
        "browse count describe fetch find get inspect list lookup query read retrieve search show "
        "view"
    )
    # Such a tool is told of an action, to allow it or to note it down, and does not carry it out.
    about_actions = word_set(
        """access acl activity allow analytics audit authorise authorize log permission permissions
        permit policy record role rule track"""
    )
    managing_verbs = word_set("exec execute handle manage run")
    shell_token = re.compile(
        r"""(?P<comment> \#[^\n]* )
          | (?P<operator> \d?>>?&?|&>|<<<|<<|<|&&|\|\||[|;&()\n] )
          | (?P<word> (?: '[^']*' | "(?:\\.|[^"\\])*" | \\. | [^\s'"\\<>&|;()] )+ )
          | (?P<stray> \S )""",
        re.VERBOSE | re.DOTALL,
    )
    # Quotes that keep their text as it is, arithmetic, or the innermost command within a command.
    shell_nesting = re.compile(
        r"""(?<!\w)'[^'"]*' | \\. | \$\(\( [^()`]* \)\)
          | [$<>]\( (?P<inner> (?:'[^']*'|[^()'])* ) \)
          | `(?P<ticked> [^`]* )`""",
        re.VERBOSE | re.DOTALL,
    )
    shell_assignment = re.compile(r"\w+=")
    shell_keywords = word_set("! { } do done elif else fi if then time until while sudo")
    shell_loop = "for"
    harmless_targets = word_set("/dev/null /dev/stdout /dev/stderr 1 2")
    reading_command = re.compile(
        r"""( \[\[? | awk | base64 | basename | bc | cal | cksum | cmp | column | comm | date | dig
            | dirname | egrep | env$ | exit | expr | false | fgrep | fold | groups | hexdump | host
            | hostname(\ -\w+)?$ | id | join | less | locate | lsof | md5sum | more | netstat
            | nproc | nslookup | od | paste | ping | printenv | printf | read | readlink | realpath
            | rev | sed | seq | sha\d+sum | sleep | ss | strings | tac | test | tr | true | type
            | pgrep | pstree | tee$ | top\ -b\w*
            | uniq | w | whereis | who | zcat | zgrep | curl
            | dpkg\ -[lLs] | findmnt | getent | journalctl | lsblk | lscpu | nginx\ -[tT]$ | vmstat
            | crontab(\ -u\ \S+)?\ -l(\ -u\ \S+)?$
            | ip(\ -(4|6|br|s))*\ (a|addr|address|link|r|route)($|\ show|\ list)
            | redis-cli(\ -[hnp]\ \S+)*\ (?i:dbsize|exists|get|info|keys|ping|ttl) )(\ |$) |
        """
        + Version1.reading_command.pattern,
        re.VERBOSE,
    )
    changing_option = re.compile(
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
    before_subcommand: Mapping[str, str] = {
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
    reading_subcommand = (
        r"(describe|get|list|ls|show)(-[\w-]+)?|is-[\w-]+|diff|info|inspect|logs?|outdated|ps"
        r"|search|stats|status|top|view|whoami"
    )
    # Reads that are one program's own. Another may change something with that word, as
    # `systemctl freeze` and `npm version` do.
    own_subcommands: Mapping[str, str] = {
        "docker": "history|images|version",
        "gh": "checks",
        "git": r"blame|grep|rev-list|rev-parse|shortlog|--get(-all)?|--list|remote( -v)?$"
        r"|(branch|tag)( (-[alrv]+|--all|--list|--show-current))*$",
        "helm": "history|version",
        "kubectl": "api-resources|can-i|cluster-info$|current-context|events|explain|history"
        "|version",
        "pip": "check|freeze",
        "pip3": "check|freeze",
        "systemctl": "cat",
    }
    # These two have groups of any depth before the verb. In `gcloud`, those are in the plural. In
    # `az`, only options come after the verb.
    cloud_reads = (
        r"gcloud( alpha| beta)? \w[\w-]*( (?!(abandon|add|attach|create|delete|detach|get|recreate"
        r"|remove|set|start|stop|update)-)\w[\w-]*(?<!s)s)* (describe|get-value|list)( |$)",
        r"az( (?!(build|run|set|unset|upload) )\w[\w-]*)+ (list|show)(-[\w-]+)?( -|$)",
    )

    @cached_property
    def subcommand_reads(self) -> tuple[re.Pattern[str], ...]:
        forms = list(self.cloud_reads)
        for program, before in self.before_subcommand.items():
            verbs = self.reading_subcommand
            if program in self.own_subcommands:
                verbs += f"|{self.own_subcommands[program]}"
            forms.append(f"{program} {before}({verbs})( |$)")
        return tuple(map(re.compile, forms))

    remote_shell = "ssh"
    # After one of these, a command may be part of something larger.
    shell_openings = word_set("( & << { case for if until while")
    # These run another command: `find` after one of its options, the others after all of theirs.
    exec_options = word_set("-exec -execdir -ok -okdir")
    # With the options that take a value.
    command_wrappers: Mapping[str, tuple[str, ...]] = {
        "xargs": ("-I", "-n", "-P", "-d", "-L", "-s"),
        "nice": ("-n",),
    }

    program_names = "code|program|script|snippet|source"
    python_tools = word_set("ipython python")
    program_tools = python_tools | word_set("code interpreter repl")
    # What a program does to its own lists, tables and texts.
    container_methods = word_set("add append clear drop insert remove update")
    harmless_methods = word_set(
        "add_argument assign apply join merge replace reset_index set_index set_option start"
    )
    changing_methods = word_set(
        """Popen call check_call check_output chmod chown copy2 copyfile copytree dump makedirs
        mkdir popen rmdir rmtree savefig sendmail system to_excel to_parquet to_sql touch unlink
        writelines"""
    )
    # What these modules are asked to do, they do to files.
    file_modules = word_set("os shutil")
    file_methods = word_set("copy replace")
    # These write only if they are given a place to write to.
    exporting_methods = word_set("to_csv to_json")
    # These do what the statement or query that they are given says.
    statement_methods = word_set("execute executemany post request")
    pure_modules = word_set(
        """bisect bs4 calendar collections dataclasses datetime dateutil decimal fractions functools
        heapq itertools json math numpy operator pandas pathlib pprint random re scipy statistics
        string sympy textwrap time typing"""
    )
    evaluating_functions = word_set("eval exec __import__")
    writing_modes = re.compile(r"[rbt]*[wax+][bt+]*")
    # What a program or a command prints when a service has turned its request down.
    printed_rejection = re.compile(r"""["']errors["']: ?\[\s*\{""")
    printed_success = re.compile(
        r"""["']((ok|success)["']: ?[Tt]rue|data["']: ?\{\s*["']\w+["']: ?\{)"""
    )

    # Values that a run holds only a stand-in for

    redacted = re.compile(r"<secret:\d+>")
