"""A chat with an agent that takes more than a message."""

from pathlib import Path

from server.browsing import expect, fill, press

CLERK = """
import typing

@replaykit.agent
def clerk(message: str, account: str, copies: int, letter: typing.TextIO) -> str:
    with letter:
        return f"{message} for {account!r}: {letter.read() * copies}"
"""


def test_a_chat_asks_for_the_other_inputs_keeps_a_refused_form_and_rereads_a_file(served, page):
    with Path("till.py").open("a") as file:
        file.write(CLERK)
    served.call("POST /api/agents", {"id": "till:clerk"})
    page.goto(f"{served.origin}/agents/till:clerk/evals/chats")
    press(page, "Start a chat")
    fill(page, "account", "007")
    fill(page, "copies", "two")
    fill(page, "Message", "First")
    files = page.get_by_label("Files")
    files.set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"Dear shop."})
    press(page, "Send")
    expect(page.locator("#refusal")).to_contain_text("does not fit copies")
    expect(page.get_by_label("Message", exact=True)).to_have_value("First")
    assert files.evaluate("field => field.files[0].name") == "a.txt"

    fill(page, "copies", "2")
    press(page, "Send")
    replies = page.locator(".bubble.agent")
    expect(replies).to_have_text([first := "First for '007': Dear shop.Dear shop."])
    fill(page, "Message", "Second")
    press(page, "Send")
    expect(replies).to_have_text([first, first.replace("First", "Second")])
