"""The words and patterns by which texts, names and commands are read."""

import re
from collections.abc import Mapping


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def numbered(lines: str) -> Mapping[str, int]:
    """Each word, with the number of its line."""
    return {word: n for n, line in enumerate(lines.splitlines(), 1) for word in line.split()}


# Numbers

PLAIN_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?")
# Digits inside an id such as 8f3a are not a number, but those in USD49 and 256GB are.
_BASE_WRITTEN_NUMBER = re.compile(
    r"""
    (?: (?<![A-Za-z_\d]) | (?<=\b[A-Za-z]{3}) ) (?<!\d[.,])
    (?P<sign> (?<![\w.)-]) [-−] [$€£¥]? )?
    (?> (?P<grouped> [1-9]\d{0,2} (?:,\d\d)* (?:[,'’]\d{3})+ (?:\.\d+)? ) (?!\d)
      | (?P<european> [1-9]\d{0,2} (?: (?:[. ]\d{3})+ ,\d\d? | (?:\.\d{3}){2,} ) | \d+,\d\d?
                     | [1-9]\d{0,2} (?:[. ]\d{3})+ (?=\ ?(?:[€$](?!\d)|(?i:eur))) )
        (?![.,]?\d)
      | (?P<bare> \d+ (?:\.\d+)? ) )
    (?! [A-Za-z_]+\d | \.\d )
    (?: \ (?P<scale> (?i:thousand|million|billion) ) \b
      | (?P<myriad> [万億] ) (?P<rest> \d{1,4}(?![\d万]) )? )?
    """,
    re.VERBOSE,
)

# Numbers

# Chinese and Japanese numerals need a counter after them, since they also spell plain words. A
# letter is a scale only for money: `$4k` is 4000, and a `4K` screen is not.
WRITTEN_NUMBER = re.compile(
    r"""
    (?<![A-Za-z_\d.,〇一二三四五六七八九十百千万億数何])
    (?P<numerals>
        (?= [\d万億]{0,12} \d [十百千] ) (?: \d{1,4} [十百千万億]{1,2} ){1,8} (?:\d{1,3}(?!\d))?
      | [〇一二三四五六七八九十百千万億]{2,24}
        (?= [円元個个件人名台枚本冊回歳] | ドル | ユーロ )
      | [十百千] (?=円) )
    | (?P<money> (?<=[$€£¥₹]) | (?<=\b(?i:usd|eur|gbp|chf)\ ) | (?=[-−][$€£¥]) )?
    """
    + _BASE_WRITTEN_NUMBER.pattern
    + r"""
    (?: (?P<short> (?(money) (?i:k|mn?|bn?)
                          | (?i: k (?=\ ?(?:[€$£](?!\d)|usd|eur|gbp|chf|dollar)) ) ) )
        (?![A-Za-z\d]) )?
    """,
    re.VERBOSE,
)
GROUP_MARKS = re.compile(r"[,'’]")
EUROPEAN_GROUP_MARKS = re.compile(r"[. ]")
LEADING_ZERO = re.compile(r"0\d")
_BASE_SCALES: Mapping[str, int] = {
    "thousand": 10**3, "million": 10**6, "billion": 10**9, "万": 10**4, "億": 10**8,
}  # fmt: skip
SCALES: Mapping[str, int] = {
    **_BASE_SCALES,
    "k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9,
    "十": 10, "百": 100, "千": 1000,
}  # fmt: skip
DIGITS: Mapping[int, int] = str.maketrans("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫٬", "01234567890123456789.,")
NUMBER_WORD = re.compile(r"[a-z]+")
# Each counts from zero.
NUMBER_WORDS: tuple[str, ...] = (
    "zero one two three four five six seven eight nine ten eleven twelve",
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth",
)

# Dates and times

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
ENGLISH_MONTH = (
    r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
# In German, Spanish, French, Italian, Portuguese and Arabic.
_BASE_OTHER_MONTHS = numbered(
    """januar enero janvier gennaio janeiro يناير
    februar febrero février febbraio fevereiro فبراير
    märz marzo mars março مارس
    april abril avril aprile أبريل
    mai mayo maggio maio مايو
    juni junio juin giugno junho يونيو
    juli julio juillet luglio julho يوليو
    august agosto août أغسطس
    september septiembre septembre settembre setembro سبتمبر
    oktober octubre octobre ottobre outubro أكتوبر
    november noviembre novembre novembro نوفمبر
    dezember diciembre décembre dicembre dezembro ديسمبر"""
)

# Dates

# In Dutch, Polish, Russian and Turkish.
OTHER_MONTHS: Mapping[str, int] = {
    **_BASE_OTHER_MONTHS,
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


def _base_dates() -> tuple[re.Pattern[str], ...]:
    month, other = ENGLISH_MONTH, "|".join(OTHER_MONTHS)
    day, year = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?:,? (?P<y>\d{4}))?"
    forms = (
        r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)",
        rf"\b{month}\.? {day}(?!:\d){year}",
        rf"{day}\.? (?:of )?{month}{year}",
        rf"(?P<d>\d\d?)\.? (?:de )?(?P<m>{other})\b(?: (?:de )?(?P<y>\d{{4}}))?",
        r"(?<![年년])(?<![年년] )(?P<y>)(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
        r"(?P<d>\d\d?)[./](?P<m>\d\d?)[./](?P<y>\d{4})",
        r"(?P<m>\d\d?)/(?P<d>\d\d?)/(?P<y>\d{4})",
    )
    return tuple(re.compile(rf"(?<!\d)(?:{form})(?!\d)", re.IGNORECASE) for form in forms)


_BASE_DATES = _base_dates()


def _dates() -> tuple[re.Pattern[str], ...]:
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
        for month in (ENGLISH_MONTH, rf"(?P<m>{'|'.join(OTHER_MONTHS)})\b")
    ]
    return (*_BASE_DATES, dashed, dotted, *first_of_a_range)


DATES = _dates()
TIME = re.compile(
    r"(?<![\d:.])(\d\d?)(?::(\d\d)(?::\d\d(?:\.\d+)?)?|(?= ?[ap]\.?m\b))"
    r"(?: ?([ap])\.?m\b)?(?!\d)",
    re.IGNORECASE,
)
OTHER_TIMES = re.compile(
    r"""(?<![\d:.]) (?P<pm>午後)? (?P<h>\d\d?)
        (?: (?:\.(?P<dotted>\d\d))? \ uhr\b | 時(?!間) (?:(?P<m>\d\d?)分|(?P<half>半))?
          | (?= \ ?[-–]\ ?\d\d?(?::\d\d)?\ ?(?P<ending>[ap])m\b ) )""",
    re.IGNORECASE | re.VERBOSE,
)
CLOCK = re.compile(r"(\d\d?):(\d\d)(:00)?")
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# What may be left of a text that is only a date and a time, once those are taken out.
MOMENT_FILLER = re.compile(r"[ ,tz]*[a日]?[ ,tz]*")

# Units

CURRENCIES: Mapping[str, str] = {
    "USD": r"\$|usd|dollars?|dólar(?:es)?|ドル|دولار",
    "EUR": "€|eur|euros?|ユーロ|يورو",
    "GBP": "£|gbp",
    "JPY": "¥|jpy|yen|円",
    "CHF": "chf|franken",
    "INR": "₹|inr|rupees?",
}
MEASURES: Mapping[str, str] = {
    "cents": "cents?",
    "percent": "%|percent|prozent",
    "mcg": "mcg|[µμ]g|micrograms?",
    "mg": "mg|milligrams?",
    "g": "g|grams?",
    "kg": "kg|kilograms?",
    "lb": "lbs?",
    "ml": "ml|millilit(?:er|re)s?",
    "km": "km|kilomet(?:er|re)s?",
    "miles": "miles?",
    "°C": "°c|celsius",
    "°F": "°f|fahrenheit",
    "KB": "ki?b|kilobytes?",
    "MB": "mi?b|megabytes?",
    "GB": "gi?b|gigabytes?",
    "TB": "ti?b|terabytes?",
    "ms": "ms|milliseconds?",
    "seconds": "secs?|seconds?",
    "minutes": "mins?|minutes?",
    "hours": "hrs?|hours?",
    "days": "days?",
    "weeks": "weeks?",
    "months": "months?",
    "years": "years?",
}


def _units() -> Mapping[str, str]:
    return {**CURRENCIES, **MEASURES}


UNITS = _units()


def _unit_after() -> re.Pattern[str]:
    """It has a group for each of `units`, in their order."""
    groups = "|".join(f"({each})" for each in UNITS.values())
    return re.compile(f"[ -]?(?:{groups})(?![a-z])", re.IGNORECASE)


UNIT_AFTER = _unit_after()


def _unit_before() -> re.Pattern[str]:
    groups = "|".join(f"({each})" for each in CURRENCIES.values())
    return re.compile(f"(?:{groups}) ?$", re.IGNORECASE)


UNIT_BEFORE = _unit_before()

# Text

# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean put no space around a name or an id.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
WORD = re.compile(rf"[^\W_{UNSPACED}]+")
# Arabic and Hebrew join `and`, `in`, `to` and `like` to the word that follows.
JOINED_PREFIX = re.compile(r"[وبلفكـובלכמה]\W?$")
TYPOGRAPHY: Mapping[int, int | None] = str.maketrans("‘’“”‐‑–—", "''\"\"----", "*`\\")
URL_SCHEME = re.compile(r"https?://(www\.)?|\bwww\.")
FINAL_MARKS = "./!"
CODE_CHARACTER = re.compile(r"[\d@]")
CODE_JOINTS = (".", "@")
GROUPED_CODE = re.compile(r"(?i)(\+|[a-z]{2})?\d+( [a-z]{4})?( \d{2,})+( \d)?")
DATA_OPENINGS = ("{", "[", "```")
FENCED_DATA = re.compile(r"```(?:json)?\s*([{\[].*)```", re.DOTALL)

# Facts in a text

ADDRESS = re.compile(
    r"(?:https?://|www\.)[\w./?=&%#~+:@-]*[\w/]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII
)
ANY_ADDRESS = re.compile(r"\w@\w")
# Letters and digits together, or digits that are no quantity: A-17, W2806889, 007, 1.12.3, 14B.
_BASE_IDENTIFIER = re.compile(
    r"""<secret:\d+> | (?<![A-Za-z\d_]) (?<!\d[.,]) (?:
        (?=[\w/.-]*[A-Za-z]) (?=[\w/-]*\d) (?!\d+-?[A-Za-z]+\b(?![-_/]))
        [A-Za-z\d]+ (?:[-_/]+[A-Za-z\d]+)* (?:\.[a-z]{2,4}\b)?
      | 0\d{2,}\b | \d{3,}(?:-\d{2,}){2,}
      | (?!\d{1,3}(?:\.\d{3})+(?!\.?\d)) \d+(?:\.\d+){2,} | (?<![$€£]) \d{1,3}[A-E]\b )""",
    re.ASCII | re.VERBOSE,
)

# Facts in a text

# A decimal with its unit or scale, such as `1.5GB` or `$1.2M`, is no id.
IDENTIFIER = re.compile(
    rf"(?! \d+\.\d+[A-Za-z]+\b(?![-_/]) ) (?: {_BASE_IDENTIFIER.pattern} )",
    _BASE_IDENTIFIER.flags,
)
LIST_MARKER = re.compile(r"^[ \t>*#-]*\d{1,2}[.)](?= )", re.MULTILINE)
INSIDE_A_NAME = re.compile(r"[A-Za-z][-_/]$")
OUT_OF = re.compile(r"\d\** ?(/|out of) ?$")
RATING_SCALES = (5, 10, 100)

# The names of tools and arguments

NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_BASE_READ_VERBS = word_set(
    """analyse analyze browse calc calculate check classify compare compute count describe
    detect estimate evaluate exists explain extract fetch find get glob grep has head inspect is
    list load locate look lookup ls parse peek ping plan poll predict preview query quote read
    recall research retrieve scan scrape search select show stat summarise summarize think
    translate validate verify view whoami diff
    abrufen anzeigen lesen suche suchen buscar consultar leer listar obtener chercher"""
)

# The names of tools

# A question that is answered with yes or no, a conversion and arithmetic change nothing.
READ_VERBS = _BASE_READ_VERBS | word_set(
    """are can contains does equals should was
    convert decode encode geocode
    divide multiply solve subtract sum"""
)
READ_NOUNS = word_set(
    """availability average balance calculator detail details forecast history info information
    metrics price prices rate rates statistics stats status summary total weather"""
)
# Doing one of these twice with the same arguments leaves things as doing it once did.
SETTING_VERBS = word_set(
    """activate archive assign cancel change clear close deactivate delete disable edit enable
    mark modify patch put remove rename replace set share unsubscribe update upsert"""
)
WRITE_VERBS = SETTING_VERBS | word_set(
    """accept add adjust append apply approve block book buy charge commit confirm create credit
    debit decline decrement deny deploy deposit destroy downgrade drop empty escalate
    exchange exec execute forward grant import increment insert invite issue join kill
    launch lock log make merge migrate move notify order pause pay place post publish purge
    push rebuild record refund register reject renew reply reschedule reserve reset restart
    resume return revoke rollback rotate run save schedule sell send sign start stop store
    submit subscribe suspend sync terminate transfer trigger unlock upgrade upload withdraw
    write"""
)
# As often a thing as a way of reading, so a deed may follow: `load_balancer_delete`.
READ_OR_NOUN = word_set("estimate list load plan query quote scan search view")
PLAIN_DEEDS = word_set("add cancel create delete destroy rebuild remove restart subscribe update")
_BASE_WRITE_PHRASES = re.compile(
    r"^(?!get\b)(\w+ )?check (in|out)\b|^select (seat|plan|slot)|^load (funds|money)"
)
WRITE_PHRASES = re.compile(
    _BASE_WRITE_PHRASES.pattern
    + r"|\bconvert (\w+ )?(account|balance|contact|funds|lead|money|quote|trial)"
)
NAME_JOINTS = word_set("and or")
# These are as often the thing as the deed: `order_status` reads, `refund_order` writes.
ALSO_NOUNS = word_set("book credit exchange issue log order post record refund return run store")
NO_VIEW_ENDINGS = word_set("plan quote")
READING_OPENINGS = word_set("return")
SENTENCE_JOINTS = word_set("and then")
VERB_ENDINGS = ("s", "es")
OPPOSITES = (
    "start stop", "enable disable", "lock unlock", "activate deactivate", "open close",
    "pause resume", "subscribe unsubscribe", "grant revoke", "attach detach", "mount unmount",
)  # fmt: skip
PEOPLE = word_set("human humans manager operator person staff supervisor support")
SURELY_PEOPLE = word_set("human")
HANDING_OVER = word_set("escalate hand handoff handover transfer")
HAND_OVER_FILLERS = word_set(
    """a agent agents call case chat conversation customer issue live off over request team
    ticket to user"""
)
IDENTIFIER_WORDS = word_set("id ids ref reference number key")
TARGET_NAMES = "field|name|path"

# Rejected calls

FAILURE_TEXT = re.compile(
    r"""\W*(
        \w*(error|exception)\b(?!s) | traceback | fail(ed|ure)\b | invalid\b | denied\b
      | (cannot|can't|could\ not|couldn't|unable\ to|no\ such)\b
      | (insufficient|forbidden|unauthori[sz]ed|fatal)\b | (access|permission)\ denied
      | http\ [45]\d\d\b | [45]\d\d\ (bad|conflict|forbidden|internal|unauthori|unprocessable)
      | ((?!(and|but)\ )[\w'#-]+\ ){1,5}
        ( not\ (found|allowed|permitted|valid|provided|recogni[sz]ed|available)\b
        | does\ not\ exist | must\ be\b | failed\W*$ )
      | missing\ .{0,30}(argument|parameter|field|detail|information)
      | (fehler|erreur|errore|erro|fout|ошибка|خطأ|فشل|تعذر|no\ se\ (pudo|puede))\b
      | (\w+\ ){0,4}(fehlgeschlagen|nicht\ (gefunden|möglich)|no\ encontrad[oa])\b
      | エラー | 错误 | 오류 | \w{0,20}(失敗しました|できません|失败)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
NOTHING_FOUND = re.compile(
    r"""not[\ _]?found | no[\ _]?such | does\ ?n[o']t\ ?exist | \bunknown\b | \b404\b
      | (cannot|can't|could\ not|couldn't|unable\ to)\ find | there\ is\ no\b
      | \bno\ \w+\ (with|for|found|match) | no\ ?result | \b(key|lookup)error\b
      | nicht\ gefunden | no\ encontrad[oa]""",
    re.IGNORECASE | re.VERBOSE,
)
OPENING_NOUN = re.compile(r"\W*([A-Za-z]+) (?!to |while |when |in |\w+ing |\d)[^:]")
TENSE = re.compile(r"(ied|ed|e|y|s)$")
ERROR_KEYS = ("error", "is_error", "isError")
NO_ERROR_VALUES = ("none", "None", "null")
SUCCESS_KEYS = ("ok", "success")
ERROR_LIST_KEY = "errors"
STATUS_KEY = "status"
FAILURE_STATUSES = ("error", "failure", "failed", "declined", "rejected", "denied")
HTTP_STATUS_KEYS = ("status", "status_code", "statusCode", "http_status")
EXIT_CODE_KEYS = ("exit_code", "exitCode", "returncode")
UNANSWERED_EXCEPTION = re.compile("Timeout|Connection")
UNANSWERED_TEXT = re.compile(
    r"timeout|timed out|connection|(http |status\w*\W+)50[24]\b"
    r"|(exit_?code|returncode)\W+[1-9]",
    re.IGNORECASE,
)

# Commands

_BASE_RUNNER_WORDS = word_set(
    """bash cli cmd command exec execute git http kubectl psql sql query request run sh shell
    terminal"""
)

# Commands

RUNNER_WORDS = _BASE_RUNNER_WORDS | word_set(
    "duckdb interpreter ipython mysql postgres python repl sqlite zsh"
)
METHOD_NAME = "method"
READING_METHODS = word_set("GET HEAD")
WRITING_METHODS = word_set("POST PUT PATCH DELETE")
SQL_NAMES = "sql"
MAYBE_SQL_NAMES = "query|statement|args|argv|cmd|command|script"
_BASE_SQL = re.compile(
    r"""\s*( select\s.*(\bfrom\b|[(;]) | select\s+\d | with\s.*\bas\s*\(
           | insert\s+(or\s+\w+\s+)?into\s
           | update\s+\S+\s+set\s | delete\s+from\s | truncate\s
           | (create|drop|alter|show)\s+(unique\s+)?(table|index|view|schema|database)s?\b )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
SQL = re.compile(
    _BASE_SQL.pattern + r"| \s*( (desc|describe|show|use)\s | explain\s | pragma\s )",
    _BASE_SQL.flags,
)
SQL_READ = re.compile(
    r"\s*\(*(select|with|show|desc|describe|explain|use|pragma \w+(\(|\s*$))\b", re.IGNORECASE
)
_BASE_SQL_CHANGE = re.compile(
    r"\b(insert|update|delete|merge|into|drop|alter|create|truncate|(set|next)val"
    r"|pg_\w+(?=\())\b",
    re.IGNORECASE,
)
SQL_CHANGE = re.compile(r"(?<!show )" + _BASE_SQL_CHANGE.pattern, re.IGNORECASE)
SQL_STRING = re.compile(r"'(?:[^']|'')*'")
CODE_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[\w.]+|\S""")
SHELL_NAMES = "args|argv|cmd|command|script"
SHELLS = word_set("bash sh")
SCRIPT_OPTIONS = word_set("-c -lc")
SEPARATORS: tuple[str, ...] = ("&&", "||", "|", ";", "\n")
SHELL_PUNCTUATION = "<>&|;()\n"
SUBSTITUTION = re.compile(r"[$<]\(|`")
DISCARDED_OUTPUT = re.compile(r"\d?> ?(/dev/null|&\d)")
_BASE_READING_COMMAND = re.compile(
    r"""( cat | cd | cut | df | diff | du | echo | file | find | free | grep | head | jq | ls
        | nl | ps | pwd | rg | stat | tail | tree | uname | uptime | wc | which | whoami | sort
        | sed\ -n\ [\d,$]+p | (python3?\ -m\ )?(pytest|mypy) | (npm|go|cargo|make)\ test
        | git\ (blame|diff|grep|log|ls-files|rev-parse|show|status) | git\ branch$
        | kubectl(\ -n\ \S+)?\ (describe|get|logs|top|rollout\ status)
        | docker\ (images|inspect|logs|ps) | systemctl\ status | terraform\ (plan|show)
        )(\ |$)""",
    re.VERBOSE,
)
READING_COMMAND = re.compile(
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
    + _BASE_READING_COMMAND.pattern,
    re.VERBOSE,
)
CHANGING_OPTION = re.compile(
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
# The options whose value is free text, by command.
MESSAGE_OPTIONS: Mapping[str, tuple[str, ...]] = {"git": ("-m", "-am", "--message")}
NUMERAL_DIGITS: Mapping[int, int] = str.maketrans("〇一二三四五六七八九", "0123456789")
NUMERAL_PART = re.compile(r"\d+|.")
# What may be so many thousands, as in `12k users`.
MAYBE_THOUSANDS = re.compile(r"(?<![\w.,])(\d+(?:\.\d+)?)k\b")
CLOCK_TOOLS = word_set("clock date datetime day now time today")
CLOCK_FILLERS = word_set("and check current get is it local s server system the todays utc what")
DAY_KEYS = "date|datetime|day|now|time|today"
DAY_IS_TOLD = re.compile(r"\b(today|now|current (date|time|day)|date:|heute|hoy|aujourd)|今[日天]")
# Hex or base64, in which there is no fact to find.
ENCODED_DATA = re.compile(r"(?<![\w+/=.-])[\w+/=.-]{200,}", re.ASCII)

# The final answer

ANSWER_MARKER = re.compile(
    r"\b(answer|conclusion|antwort|respuesta|réponse|resposta|risposta|antwoord|ответ)"
    r"( to [\w ]{1,30}?)?\**( ?[:：]| (is|ist|es|est|é|è|lautet|should be|would be)\b:?)"
    r"|(答え|答案)[は是:：]|<answer>",
    re.IGNORECASE,
)
# A first word that stands by itself, as in `No, it is not` but not in `No problem`.
OPENING_WORD = re.compile(r"\W*(\w+)\**( ?[,.!、。،]| ?[–—]| - |$)")
PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
QUESTION_MARKS = ("?", "？", "؟")
COLONS = (":", "：")
EMPHASIS = re.compile(r"\*\*(.+?)\*\*")
# In a description, these lead from one thing that the tool does to the next.
DESCRIPTION_WORD = re.compile(r"[a-z]+|[,/.]")
VERB_JOINTS = word_set(", / also and can or")
# What follows one of these is what the caller may want, as in `Find an event to delete`.
PURPOSE_WORDS = word_set("before for if so that to when whether which you")
DESCRIBED_DEEDS = PLAIN_DEEDS | word_set("edit insert modify overwrite send write")
# A tool raises one of these to wait for a person, and is called again once they have answered.
PAUSES = word_set("ApprovalRequired CallDeferred GraphInterrupt NodeInterrupt")
GRAPHQL_MUTATION = re.compile(r"\bmutation\b[^{}]{0,400}\{\s*(?:\{\s*)?(?:\w+\s*:\s*)?(\w+)")
GRAPHQL_QUERY = re.compile(r"""(^|["'])\s*(\\n\s*)*(query\b[^{}]{0,400})?\{\s*(\{\s*)?\w""")

# A tool that is named for its language has a command in its only text, whatever that is named.
SHELL_TOOLS = word_set("bash sh shell terminal zsh")
SQL_TOOLS = word_set("duckdb mysql postgres psql sql sqlite")
# The argument and value with which an editor's or a memory's one tool is told only to look.
VIEWING_COMMAND = ("command", "view")
# One tool for several jobs is told which to do, as in `calendar(action="list")`.
ACTION_NAMES = word_set("action op operation")
# Fewer than `read_verbs`: to `check` an item or to `select` one may well change it.
LOOKING_ACTIONS = word_set(
    "browse count describe fetch find get inspect list lookup query read retrieve search show view"
)
# Such a tool is told of an action, to allow it or to note it down, and does not carry it out.
ABOUT_ACTIONS = word_set(
    """access acl activity allow analytics audit authorise authorize log permission permissions
    permit policy record role rule track"""
)
MANAGING_VERBS = word_set("exec execute handle manage run")
SHELL_TOKEN = re.compile(
    r"""(?P<comment> \#[^\n]* )
      | (?P<operator> \d?>>?&?|&>|<<<|<<|<|&&|\|\||[|;&()\n] )
      | (?P<word> (?: '[^']*' | "(?:\\.|[^"\\])*" | \\. | [^\s'"\\<>&|;()] )+ )
      | (?P<stray> \S )""",
    re.VERBOSE | re.DOTALL,
)
# Quotes that keep their text as it is, arithmetic, or the innermost command within a command.
SHELL_NESTING = re.compile(
    r"""(?<!\w)'[^'"]*' | \\. | \$\(\( [^()`]* \)\)
      | [$<>]\( (?P<inner> (?:'[^']*'|[^()'])* ) \)
      | `(?P<ticked> [^`]* )`""",
    re.VERBOSE | re.DOTALL,
)
SHELL_ASSIGNMENT = re.compile(r"\w+=")
SHELL_KEYWORDS = word_set("! { } do done elif else fi if then time until while sudo")
SHELL_LOOP = "for"
HARMLESS_TARGETS = word_set("/dev/null /dev/stdout /dev/stderr 1 2")
# Programs that take a verb, with all that may stand between their name and it. The verb's place
# has to be known, or `helm uninstall list` would read.
BEFORE_SUBCOMMAND: Mapping[str, str] = {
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
READING_SUBCOMMAND = (
    r"(describe|get|list|ls|show)(-[\w-]+)?|is-[\w-]+|diff|info|inspect|logs?|outdated|ps"
    r"|search|stats|status|top|view|whoami"
)
# Reads that are one program's own. Another may change something with that word, as
# `systemctl freeze` and `npm version` do.
OWN_SUBCOMMANDS: Mapping[str, str] = {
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
CLOUD_READS = (
    r"gcloud( alpha| beta)? \w[\w-]*( (?!(abandon|add|attach|create|delete|detach|get|recreate"
    r"|remove|set|start|stop|update)-)\w[\w-]*(?<!s)s)* (describe|get-value|list)( |$)",
    r"az( (?!(build|run|set|unset|upload) )\w[\w-]*)+ (list|show)(-[\w-]+)?( -|$)",
)


def _subcommand_reads() -> tuple[re.Pattern[str], ...]:
    forms = list(CLOUD_READS)
    for program, before in BEFORE_SUBCOMMAND.items():
        verbs = READING_SUBCOMMAND
        if program in OWN_SUBCOMMANDS:
            verbs += f"|{OWN_SUBCOMMANDS[program]}"
        forms.append(f"{program} {before}({verbs})( |$)")
    return tuple(map(re.compile, forms))


SUBCOMMAND_READS = _subcommand_reads()
REMOTE_SHELL = "ssh"
# After one of these, a command may be part of something larger.
SHELL_OPENINGS = word_set("( & << { case for if until while")
# These run another command: `find` after one of its options, the others after all of theirs.
EXEC_OPTIONS = word_set("-exec -execdir -ok -okdir")
# With the options that take a value.
COMMAND_WRAPPERS: Mapping[str, tuple[str, ...]] = {
    "xargs": ("-I", "-n", "-P", "-d", "-L", "-s"),
    "nice": ("-n",),
}
PROGRAM_NAMES = "code|program|script|snippet|source"
PYTHON_TOOLS = word_set("ipython python")
PROGRAM_TOOLS = PYTHON_TOOLS | word_set("code interpreter repl")
# What a program does to its own lists, tables and texts.
CONTAINER_METHODS = word_set("add append clear drop insert remove update")
HARMLESS_METHODS = word_set(
    "add_argument assign apply join merge replace reset_index set_index set_option start"
)
CHANGING_METHODS = word_set(
    """Popen call check_call check_output chmod chown copy2 copyfile copytree dump makedirs
    mkdir popen rmdir rmtree savefig sendmail system to_excel to_parquet to_sql touch unlink
    writelines"""
)
# What these modules are asked to do, they do to files.
FILE_MODULES = word_set("os shutil")
FILE_METHODS = word_set("copy replace")
# These write only if they are given a place to write to.
EXPORTING_METHODS = word_set("to_csv to_json")
# These do what the statement or query that they are given says.
STATEMENT_METHODS = word_set("execute executemany post request")
PURE_MODULES = word_set(
    """bisect bs4 calendar collections dataclasses datetime dateutil decimal fractions functools
    heapq itertools json math numpy operator pandas pathlib pprint random re scipy statistics
    string sympy textwrap time typing"""
)
EVALUATING_FUNCTIONS = word_set("eval exec __import__")
WRITING_MODES = re.compile(r"[rbt]*[wax+][bt+]*")
# What a program or a command prints when a service has turned its request down.
PRINTED_REJECTION = re.compile(r"""["']errors["']: ?\[\s*\{""")
PRINTED_SUCCESS = re.compile(
    r"""["']((ok|success)["']: ?[Tt]rue|data["']: ?\{\s*["']\w+["']: ?\{)"""
)

# Values that a run holds only a stand-in for

REDACTED = re.compile(r"<secret:\d+>")
