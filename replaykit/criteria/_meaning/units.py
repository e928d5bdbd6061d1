"""The currency or unit that stands beside a number."""

import re

_CURRENCIES = {
    "USD": r"\$|usd|dollars?|dólar(?:es)?|ドル|دولار",
    "EUR": "€|eur|euros?|ユーロ|يورو",
    "GBP": "£|gbp",
    "JPY": "¥|jpy|yen|円",
    "CHF": "chf|franken",
    "INR": "₹|inr|rupees?",
}
_UNITS = _CURRENCIES | {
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
_AFTER = re.compile(f"[ -]?(?:{'|'.join(f'({each})' for each in _UNITS.values())})(?![a-z])", re.I)
_BEFORE = re.compile(f"(?:{'|'.join(f'({each})' for each in _CURRENCIES.values())}) ?$", re.I)


def unit_at(text: str, start: int, end: int) -> str | None:
    """The unit of the number that is there, by one name for all of its spellings."""
    before = _BEFORE.search(text[max(start - 4, 0) : start])
    match = before or _AFTER.match(text, end)
    return list(_UNITS)[match.lastindex - 1] if match and match.lastindex else None


def currencies_missing_from(text: str) -> set[str]:
    spelt = {name: f"(?<![a-z])(?:{each})(?![a-z])" for name, each in _CURRENCIES.items()}
    return {name for name, pattern in spelt.items() if not re.search(pattern, text, re.I)}
