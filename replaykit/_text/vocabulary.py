"""The words of human languages that replaykit knows, each list once.

They say how numbers, dates and units are written, which verbs read and which write, how a tool
reports a failure, and how people say yes and no. To teach replaykit a word or a language, add it
here. The syntax of SQL, shells and programs stands beside the code that reads it.
"""

import re
from collections.abc import Mapping

from replaykit._run import stamps


def word_set(text: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(text.split())


# Numbers

# Digits inside an id such as 8f3a are not a number, but those in USD49 and 256GB are. Chinese and
# Japanese numerals need a counter after them, since they also spell plain words. A letter is a
# scale only for money: `$4k` is 4000, and a `4K` screen is not.
WRITTEN_NUMBER = re.compile(
    r"""
    (?<![A-Za-z_\d.,〇一二三四五六七八九十百千万億数何])
    (?P<numerals>
        (?= [\d万億]{0,12} \d [十百千] ) (?: \d{1,4} [十百千万億]{1,2} ){1,8} (?:\d{1,3}(?!\d))?
      | [〇一二三四五六七八九十百千万億]{2,24}
        (?= [円元個个件人名台枚本冊回歳] | ドル | ユーロ )
      | [十百千] (?=円) )
    | (?P<money> (?<=[$€£¥₹]) | (?<=\b(?i:usd|eur|gbp|chf)\ ) | (?=[-−][$€£¥]) )?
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
    (?: (?P<short> (?(money) (?i:k|mn?|bn?)
                          | (?i: k (?=\ ?(?:[€$£](?!\d)|usd|eur|gbp|chf|dollar)) ) ) )
        (?![A-Za-z\d]) )?
    """,
    re.VERBOSE,
)
SCALES = {
    "thousand": 10**3, "million": 10**6, "billion": 10**9,
    "k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9,
    "十": 10, "百": 100, "千": 1000, "万": 10**4, "億": 10**8,
}  # fmt: skip
DIGITS: Mapping[int, int] = str.maketrans("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫٬", "01234567890123456789.,")
NUMERAL_DIGITS: Mapping[int, int] = str.maketrans("〇一二三四五六七八九", "0123456789")
# Each counts from zero.
NUMBER_WORDS: tuple[str, ...] = (
    "zero one two three four five six seven eight nine ten eleven twelve",
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth",
)

# Dates and times

ENGLISH_MONTH = (
    r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_MORE_MONTHS = (  # In Polish, Russian, Turkish and Arabic.
    "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października listopada "
    "grudnia",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
    "ocak şubat mart nisan mayıs haziran temmuz ağustos eylül ekim kasım aralık",
    "يناير فبراير مارس أبريل مايو يونيو يوليو أغسطس سبتمبر أكتوبر نوفمبر ديسمبر",
)
MONTHS = ["|".join(x) for x in zip(stamps.MONTHS, *map(str.split, _MORE_MONTHS), strict=True)]
"""For each month, the pattern for its names."""
# Short forms such as `set` and `gen` are left out, since they are other words too.
_OTHER_MONTH = rf"(?=\w{{4}}|m[ae]i|мая)(?P<m>{'|'.join(MONTHS)})\b"
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?:,? (?P<y>\d{4}))?"
# The first day of `8-12 February` has its month only after the last.
_FIRST_OF_A_RANGE = (
    r"(?<![\w.:/-])(?P<d>\d\d?)(?=(?:st|nd|rd|th|\.)? ?(?:[-–]|to|bis|al|au) ?"
    r"\d\d?(?:st|nd|rd|th|\.)? (?:de |of )?"
)
_DATE_FORMS = (
    r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)",
    rf"\b{ENGLISH_MONTH}\.? {_DAY}(?!:\d){_YEAR}",
    rf"{_DAY}\.? (?:of )?{ENGLISH_MONTH}{_YEAR}",
    rf"(?P<d>\d\d?)\.? (?:de )?{_OTHER_MONTH}(?: (?:de )?(?P<y>\d{{4}}))?",
    r"(?<![年년])(?<![年년] )(?P<y>)(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
    r"(?P<d>\d\d?)[./](?P<m>\d\d?)[./](?P<y>\d{4})",
    r"(?P<m>\d\d?)/(?P<d>\d\d?)/(?P<y>\d{4})",
    r"(?<!-)(?P<d>\d\d?)-(?P<m>\d\d?)-(?P<y>\d{4})(?!-)",
    # Only its article tells the German `am 4.1.` from a decimal or a section's number.
    r"(?:(?<=\bam )(?<!\bi am )|(?<=\b(?:vom|zum|den|dem) )|(?<=\d\. bis ))"
    r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>)(?!\w)",
    f"{_FIRST_OF_A_RANGE}{ENGLISH_MONTH}{_YEAR})",
    f"{_FIRST_OF_A_RANGE}{_OTHER_MONTH}{_YEAR})",
)
DATES = [re.compile(rf"(?<!\d)(?:{form})(?!\d)", re.IGNORECASE) for form in _DATE_FORMS]
TIME = re.compile(
    r"(?<![\d:.])(\d\d?)(?::(\d\d)(?::\d\d(?:\.\d+)?)?|(?= ?[ap]\.?m\b))"
    r"(?: ?([ap])\.?m\b)?(?!\d)",
    re.IGNORECASE,
)
# German and Japanese times, and the start of a range such as `2:00 to 2:45 PM`.
OTHER_TIMES = re.compile(
    r"""(?<![\d:.]) (?P<pm>午後)? (?P<h>\d\d?)
        (?: (?:\.(?P<dotted>\d\d))? \ uhr\b | 時(?!間) (?:(?P<m>\d\d?)分|(?P<half>半))?
          | (?::(?P<first>\d\d))? (?= \ ?(?:[-–—]|to|until|(?(first)and|(?!)))\ ?
                                      (?P<end>\d\d?)(?::\d\d)?\ ?(?P<ending>[ap])\.?m\b ) )""",
    re.IGNORECASE | re.VERBOSE,
)
# What may be left of a text that is only a date and a time, once those are taken out.
MOMENT_FILLER = re.compile(r"[ ,tz]*[a日]?[ ,tz]*")
# The words before the date in a prompt that says what day it is.
DAY_IS_TOLD = re.compile(r"\b(today|now|current (date|time|day)|date:|heute|hoy|aujourd)|今[日天]")

# Units, each under one name with the pattern for its spellings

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
UNITS = {**CURRENCIES, **MEASURES}

# Scripts

# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean put no space around a name or an id.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
WORD = re.compile(rf"[^\W_{UNSPACED}]+")
# Arabic and Hebrew join `and`, `in`, `to` and `like` to the word that follows.
JOINED_PREFIX = re.compile(r"[وبلفكـובלכמה]\W?$")

# Answers

ANSWER_MARKER = re.compile(
    r"\b(answer|conclusion|antwort|respuesta|réponse|resposta|risposta|antwoord|ответ)"
    r"( to [\w ]{1,30}?)?\**( ?[:：]| (is|ist|es|est|é|è|lautet|should be|would be)\b:?)"
    r"|(答え|答案)[は是:：]|<answer>",
    re.IGNORECASE,
)
YES_AND_NO = {
    "yes": "no", "sí": "no", "sì": "no", "ja": "nein", "oui": "non", "sim": "não", "да": "нет",
    "はい": "いいえ", "نعم": "لا",
}  # fmt: skip
AGREEMENT = re.compile(
    rf"""\b( {"|".join(YES_AND_NO)} | ^y$ | yeah | yep | yup | ok | okay | sure | fine | correct
           | right | agreed? | approved? | confirm(ed)? | proceed | absolutely | of\ course
           | go\ (ahead|on|for\ it) | do\ (it|so|that) | please\ do | (sounds|looks)\ good
           | ^continue | i\ accept | jawohl | gerne? | einverstanden | bestätig\w* | akkoord
           | ^si$ | ^vale | claro | adelante | de\ acuerdo | va\ bene | d'accord | ^tak | хорошо
           | evet | tamam | موافق | כן | हाँ | हां | 네 | 예 )(?!\w)
       | ^( はい | ええ | お願いします | 是的 | 好的 | 可以 | 确认 | 確認 | [是好对]\W*$ )""",
    re.VERBOSE,
)
REFUSAL = re.compile(
    rf"\b({'|'.join(YES_AND_NO.values())}|nope|not|don't|never|wait)\b(?! problem| worries)"
)
# A request to confirm, but not a report that something is confirmed. Japanese asks with no mark.
ASKING_TO_CONFIRM = re.compile(
    r"""\b( confirm | let\ me\ know | your\ (approval|permission) | bestätigen? | confirme[szr]?
          | confirmar | confermi | confermare | bevestig | potwierdź | подтвердите )\b
      | (です|ます|ません|でしょう)か(。|$) | 请确认 | 請確認""",
    re.IGNORECASE | re.VERBOSE,
)

# The verbs and nouns in the names of tools

READ_VERBS = word_set(
    """analyse analyze browse calc calculate check classify compare compute count describe
    detect estimate evaluate exists explain extract fetch find get glob grep has head inspect is
    list load locate look lookup ls parse peek ping plan poll predict preview query quote read
    recall research retrieve scan scrape search select show stat summarise summarize think
    translate validate verify view whoami diff are can contains does equals should was
    convert decode encode geocode divide multiply solve subtract sum
    abrufen anzeigen lesen suche suchen buscar consultar leer listar obtener chercher"""
)
READ_NOUNS = word_set(
    """availability average balance calculator detail details forecast history info information
    metrics price prices rate rates statistics stats status summary total weather"""
)
WRITE_VERBS = word_set(
    """accept activate add adjust append apply approve archive assign block book buy cancel change
    charge clear close commit confirm create credit deactivate debit decline decrement delete deny
    deploy deposit destroy disable downgrade drop edit empty enable escalate exchange exec execute
    forward grant import increment insert invite issue join kill launch lock log make mark merge
    migrate modify move notify order patch pause pay place post publish purge push put rebuild
    record refund register reject remove rename renew replace reply reschedule reserve reset
    restart resume return revoke rollback rotate run save schedule sell send set share sign start
    stop store submit subscribe suspend sync terminate transfer trigger unlock unsubscribe update
    upgrade upload upsert withdraw write"""
)
# These read verbs are as often nouns, so the real verb may follow: `load_balancer_delete`.
READ_OR_NOUN = word_set("estimate list load plan query quote scan search view")
# These write verbs are as often nouns: `order_status` reads, and `refund_order` writes.
WRITE_OR_NOUN = word_set("book credit exchange issue log order post record refund return run store")
# These write verbs are hardly ever anything else.
PLAIN_WRITE_VERBS = word_set(
    "add cancel create delete destroy rebuild remove restart subscribe update"
)
# What a schema for structured output is called, besides a verb that reads.
OUTPUT_WORDS = word_set(
    """analysis answer assessment categorise categorize category choice choose classification data
    decide decision entities evaluation extraction fields format grade intent json label output
    pick respond response result results review route router routing schema score sentiment
    structured triage verdict"""
)
WRITE_PHRASES = re.compile(
    r"^(?!get\b)(\w+ )?check (in|out)\b|^select (seat|plan|slot)|^load (funds|money)"
    r"|\bconvert (\w+ )?(account|balance|contact|funds|lead|money|quote|trial)"
)
OPPOSITES = (
    "start stop", "enable disable", "lock unlock", "activate deactivate", "open close",
    "pause resume", "subscribe unsubscribe", "grant revoke", "attach detach", "mount unmount",
)  # fmt: skip

# How a tool says that it has turned a call down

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
