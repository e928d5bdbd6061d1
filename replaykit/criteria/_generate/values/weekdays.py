"""The days of the week in a message, which are facts although they have no digit."""

from replaykit.criteria._meaning.text import Text

# One language a line. After a day come the short forms that a message may have in its place.
_WEEKDAYS = """
    Monday/Mon Tuesday/Tue/Tues Wednesday/Wed Thursday/Thu/Thurs Friday/Fri Saturday/Sat Sunday/Sun
    Montag/Mo Dienstag/Di Mittwoch/Mi Donnerstag/Do Freitag/Fr Samstag/Sa Sonntag/So
    maandag dinsdag woensdag donderdag vrijdag zaterdag zondag
    lunes martes miércoles jueves viernes sábado domingo
    lundi mardi mercredi jeudi vendredi samedi dimanche
    lunedì martedì mercoledì giovedì venerdì sabato domenica
    segunda-feira/segunda terça-feira/terça quarta-feira/quarta quinta-feira/quinta
        sexta-feira/sexta
    月曜 火曜 水曜 木曜 金曜 土曜 日曜
    周一/星期一 周二/星期二 周三/星期三 周四/星期四 周五/星期五 周六/星期六 周日/星期日
"""


def weekdays_passed_on(said: Text, asked: Text) -> list[list[str]]:
    """The spellings of each day that the user named, and that a text of the agent's has too."""
    found = []
    for entry in _WEEKDAYS.split():
        day, *short_forms = entry.split("/")
        if asked.mentions(day) and said.mentions(day):
            found.append([day, *short_forms])
    return found
