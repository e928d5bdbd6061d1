"""The final answer of a reply, as against what it mentions on the way there."""

from replaykit.criteria._meaning.versions import LATEST, Words, at_least_2


def stated_answer(reply: str, words: Words = LATEST) -> str | None:
    """The paragraph that follows the last `The answer is` or `Answer:`, if the reply has one."""
    words = at_least_2(words)
    markers = list(words.answer_marker.finditer(reply))
    if not markers:
        return None
    rest = reply[markers[-1].end() :].strip()
    return words.paragraph_break.split(rest, maxsplit=1)[0] or None


def opening_word(text: str, words: Words = LATEST) -> str | None:
    """The yes, no or other word that stands by itself at the start of a text."""
    match = at_least_2(words).opening_word.match(text.strip())
    return match[1].lower() if match else None


def final_answer(reply: str, words: Words = LATEST) -> str:
    """The stated answer. Without one: how the reply opens, how it ends, and what is in bold."""
    if stated := stated_answer(reply, words):
        return stated
    words = at_least_2(words)
    paragraphs = words.paragraph_break.split(reply.strip())
    last = len(paragraphs) - 1
    if last and paragraphs[last].endswith(words.question_marks):
        last -= 1  # It only offers more help.
    kept: list[str] = []
    is_led_to = True
    for number, paragraph in enumerate(paragraphs):
        is_kept = is_led_to or number >= last
        kept += [paragraph] if is_kept else words.emphasis.findall(paragraph)
        is_led_to = is_kept and paragraph.rstrip("* ").endswith(words.colons)
    return "\n".join(kept)
