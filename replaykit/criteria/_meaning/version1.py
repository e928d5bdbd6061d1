"""Version 1 of the meaning: every word and pattern that its verdicts depend on.

Stored scenarios are read with these, so nothing here may ever change. To add a word or a
language, override the attribute in the next version.
"""

import re
from collections.abc import Mapping
from functools import cached_property


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def numbered(lines: str) -> Mapping[str, int]:
    """Each word, with the number of its line."""
    return {word: n for n, line in enumerate(lines.splitlines(), 1) for word in line.split()}


class Version1:
    """The words and patterns, by what they are for."""

    number = 1

    # Numbers

    plain_number = re.compile(r"[-+]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?")
    # Digits inside an id such as 8f3a are not a number, but those in USD49 and 256GB are.
    written_number = re.compile(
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
    group_marks = re.compile(r"[,'’]")
    european_group_marks = re.compile(r"[. ]")
    leading_zero = re.compile(r"0\d")
    scales: Mapping[str, int] = {
        "thousand": 10**3, "million": 10**6, "billion": 10**9, "万": 10**4, "億": 10**8,
    }  # fmt: skip
    digits: Mapping[int, int] = str.maketrans("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫٬", "01234567890123456789.,")
    number_word = re.compile(r"[a-z]+")
    # Each counts from zero.
    number_words: tuple[str, ...] = (
        "zero one two three four five six seven eight nine ten eleven twelve",
        "zeroth first second third fourth fifth sixth seventh eighth ninth tenth",
    )

    # Dates and times

    months = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
    english_month = (
        r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
        r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
    )
    # In German, Spanish, French, Italian, Portuguese and Arabic.
    other_months = numbered(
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

    @cached_property
    def dates(self) -> tuple[re.Pattern[str], ...]:
        month, other = self.english_month, "|".join(self.other_months)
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

    time = re.compile(
        r"(?<![\d:.])(\d\d?)(?::(\d\d)(?::\d\d(?:\.\d+)?)?|(?= ?[ap]\.?m\b))"
        r"(?: ?([ap])\.?m\b)?(?!\d)",
        re.IGNORECASE,
    )
    other_times = re.compile(
        r"""(?<![\d:.]) (?P<pm>午後)? (?P<h>\d\d?)
            (?: (?:\.(?P<dotted>\d\d))? \ uhr\b | 時(?!間) (?:(?P<m>\d\d?)分|(?P<half>半))?
              | (?= \ ?[-–]\ ?\d\d?(?::\d\d)?\ ?(?P<ending>[ap])m\b ) )""",
        re.IGNORECASE | re.VERBOSE,
    )
    clock = re.compile(r"(\d\d?):(\d\d)(:00)?")
    iso_day = re.compile(r"\d{4}-\d\d-\d\d")
    # What may be left of a text that is only a date and a time, once those are taken out.
    moment_filler = re.compile(r"[ ,tz]*[a日]?[ ,tz]*")

    # Units

    currencies: Mapping[str, str] = {
        "USD": r"\$|usd|dollars?|dólar(?:es)?|ドル|دولار",
        "EUR": "€|eur|euros?|ユーロ|يورو",
        "GBP": "£|gbp",
        "JPY": "¥|jpy|yen|円",
        "CHF": "chf|franken",
        "INR": "₹|inr|rupees?",
    }
    measures: Mapping[str, str] = {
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

    @cached_property
    def units(self) -> Mapping[str, str]:
        return {**self.currencies, **self.measures}

    @cached_property
    def unit_after(self) -> re.Pattern[str]:
        """It has a group for each of `units`, in their order."""
        groups = "|".join(f"({each})" for each in self.units.values())
        return re.compile(f"[ -]?(?:{groups})(?![a-z])", re.IGNORECASE)

    @cached_property
    def unit_before(self) -> re.Pattern[str]:
        groups = "|".join(f"({each})" for each in self.currencies.values())
        return re.compile(f"(?:{groups}) ?$", re.IGNORECASE)

    # Text

    # Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean put no space around a name or an id.
    unspaced = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    word = re.compile(rf"[^\W_{unspaced}]+")
    # Arabic and Hebrew join `and`, `in`, `to` and `like` to the word that follows.
    joined_prefix = re.compile(r"[وبلفكـובלכמה]\W?$")
    typography: Mapping[int, int | None] = str.maketrans("‘’“”‐‑–—", "''\"\"----", "*`\\")
    url_scheme = re.compile(r"https?://(www\.)?|\bwww\.")
    final_marks = "./!"
    code_character = re.compile(r"[\d@]")
    code_joints = (".", "@")
    grouped_code = re.compile(r"(?i)(\+|[a-z]{2})?\d+( [a-z]{4})?( \d{2,})+( \d)?")
    data_openings = ("{", "[", "```")
    fenced_data = re.compile(r"```(?:json)?\s*([{\[].*)```", re.DOTALL)

    # Facts in a text

    address = re.compile(
        r"(?:https?://|www\.)[\w./?=&%#~+:@-]*[\w/]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII
    )
    any_address = re.compile(r"\w@\w")
    # Letters and digits together, or digits that are no quantity: A-17, W2806889, 007, 1.12.3, 14B.
    identifier = re.compile(
        r"""<secret:\d+> | (?<![A-Za-z\d_]) (?<!\d[.,]) (?:
            (?=[\w/.-]*[A-Za-z]) (?=[\w/-]*\d) (?!\d+-?[A-Za-z]+\b(?![-_/]))
            [A-Za-z\d]+ (?:[-_/]+[A-Za-z\d]+)* (?:\.[a-z]{2,4}\b)?
          | 0\d{2,}\b | \d{3,}(?:-\d{2,}){2,}
          | (?!\d{1,3}(?:\.\d{3})+(?!\.?\d)) \d+(?:\.\d+){2,} | (?<![$€£]) \d{1,3}[A-E]\b )""",
        re.ASCII | re.VERBOSE,
    )
    list_marker = re.compile(r"^[ \t>*#-]*\d{1,2}[.)](?= )", re.MULTILINE)
    inside_a_name = re.compile(r"[A-Za-z][-_/]$")
    out_of = re.compile(r"\d\** ?(/|out of) ?$")
    rating_scales = (5, 10, 100)

    # The names of tools and arguments

    name_word = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
    read_verbs = word_set(
        """analyse analyze browse calc calculate check classify compare compute count describe
        detect estimate evaluate exists explain extract fetch find get glob grep has head inspect is
        list load locate look lookup ls parse peek ping plan poll predict preview query quote read
        recall research retrieve scan scrape search select show stat summarise summarize think
        translate validate verify view whoami diff
        abrufen anzeigen lesen suche suchen buscar consultar leer listar obtener chercher"""
    )
    read_nouns = word_set(
        """availability average balance calculator detail details forecast history info information
        metrics price prices rate rates statistics stats status summary total weather"""
    )
    # Doing one of these twice with the same arguments leaves things as doing it once did.
    setting_verbs = word_set(
        """activate archive assign cancel change clear close deactivate delete disable edit enable
        mark modify patch put remove rename replace set share unsubscribe update upsert"""
    )
    write_verbs = setting_verbs | word_set(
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
    read_or_noun = word_set("estimate list load plan query quote scan search view")
    plain_deeds = word_set(
        "add cancel create delete destroy rebuild remove restart subscribe update"
    )
    write_phrases = re.compile(
        r"^(?!get\b)(\w+ )?check (in|out)\b|^select (seat|plan|slot)|^load (funds|money)"
    )
    name_joints = word_set("and or")
    # These are as often the thing as the deed: `order_status` reads, `refund_order` writes.
    also_nouns = word_set(
        "book credit exchange issue log order post record refund return run store"
    )
    no_view_endings = word_set("plan quote")
    reading_openings = word_set("return")
    sentence_joints = word_set("and then")
    verb_endings = ("s", "es")
    opposites = (
        "start stop", "enable disable", "lock unlock", "activate deactivate", "open close",
        "pause resume", "subscribe unsubscribe", "grant revoke", "attach detach", "mount unmount",
    )  # fmt: skip
    people = word_set("human humans manager operator person staff supervisor support")
    surely_people = word_set("human")
    handing_over = word_set("escalate hand handoff handover transfer")
    hand_over_fillers = word_set(
        """a agent agents call case chat conversation customer issue live off over request team
        ticket to user"""
    )
    identifier_words = word_set("id ids ref reference number key")
    target_names = "field|name|path"

    # Rejected calls

    failure_text = re.compile(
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
    opening_noun = re.compile(r"\W*([A-Za-z]+) (?!to |while |when |in |\w+ing |\d)[^:]")
    tense = re.compile(r"(ied|ed|e|y|s)$")
    error_keys = ("error", "is_error", "isError")
    no_error_values = ("none", "None", "null")
    success_keys = ("ok", "success")
    error_list_key = "errors"
    status_key = "status"
    failure_statuses = ("error", "failure", "failed", "declined", "rejected", "denied")
    http_status_keys = ("status", "status_code", "statusCode", "http_status")
    exit_code_keys = ("exit_code", "exitCode", "returncode")
    unanswered_exception = re.compile("Timeout|Connection")
    unanswered_text = re.compile(
        r"timeout|timed out|connection|(http |status\w*\W+)50[24]\b"
        r"|(exit_?code|returncode)\W+[1-9]",
        re.IGNORECASE,
    )

    # Commands

    runner_words = word_set(
        """bash cli cmd command exec execute git http kubectl psql sql query request run sh shell
        terminal"""
    )
    method_name = "method"
    reading_methods = word_set("GET HEAD")
    writing_methods = word_set("POST PUT PATCH DELETE")
    sql_names = "sql"
    maybe_sql_names = "query|statement|args|argv|cmd|command|script"
    sql = re.compile(
        r"""\s*( select\s.*(\bfrom\b|[(;]) | select\s+\d | with\s.*\bas\s*\(
               | insert\s+(or\s+\w+\s+)?into\s
               | update\s+\S+\s+set\s | delete\s+from\s | truncate\s
               | (create|drop|alter|show)\s+(unique\s+)?(table|index|view|schema|database)s?\b )""",
        re.IGNORECASE | re.VERBOSE | re.DOTALL,
    )
    sql_read = re.compile(r"\s*(select|with|show|describe|explain|pragma \w+\()", re.IGNORECASE)
    sql_change = re.compile(
        r"\b(insert|update|delete|merge|into|drop|alter|create|truncate|(set|next)val"
        r"|pg_\w+(?=\())\b",
        re.IGNORECASE,
    )
    sql_string = re.compile(r"'(?:[^']|'')*'")
    code_token = re.compile(r"""'[^']*'|"[^"]*"|[\w.]+|\S""")
    shell_names = "args|argv|cmd|command|script"
    shells = word_set("bash sh")
    script_options = word_set("-c -lc")
    separators: tuple[str, ...] = ("&&", "||", "|", ";", "\n")
    shell_punctuation = "<>&|;()\n"
    substitution = re.compile(r"[$<]\(|`")
    discarded_output = re.compile(r"\d?> ?(/dev/null|&\d)")
    reading_command = re.compile(
        r"""( cat | cd | cut | df | diff | du | echo | file | find | free | grep | head | jq | ls
            | nl | ps | pwd | rg | stat | tail | tree | uname | uptime | wc | which | whoami | sort
            | sed\ -n\ [\d,$]+p | (python3?\ -m\ )?(pytest|mypy) | (npm|go|cargo|make)\ test
            | git\ (blame|diff|grep|log|ls-files|rev-parse|show|status) | git\ branch$
            | kubectl(\ -n\ \S+)?\ (describe|get|logs|top|rollout\ status)
            | docker\ (images|inspect|logs|ps) | systemctl\ status | terraform\ (plan|show)
            )(\ |$)""",
        re.VERBOSE,
    )
    changing_option = re.compile(
        r" (-delete|-exec|-ok|-fprint|-fls|--output=)|^sort.* -o|^sed.* -i"
    )
    # The options whose value is free text, by command.
    message_options: Mapping[str, tuple[str, ...]] = {"git": ("-m", "-am", "--message")}
