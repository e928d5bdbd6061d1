from pathlib import Path

from server.served_shop import EVALS, change, name_other_agent, upload

import replaykit


class Chat:
    def __init__(self, served, evals=EVALS):
        self.served = served
        self.started = served.call(f"POST {evals}/chats", status=201)
        self.address = f"{evals}/chats/{self.started['id']}"
        self.heard = 0

    def say(self, message, **extras):
        """The events up to the end of the turn."""
        self.served.call(f"POST {self.address}/messages", {"message": message, **extras}, 202)
        events = []
        for event in self.served.events(self.address, self.heard):
            events.append(event)
            if event[0] in ("refused", "end") or (event[0] == "turn" and not event[1]["error"]):
                break
        self.heard += len(events)
        return events

    def save(self, name, status=201, **options):
        return self.served.call(f"POST {self.address}/promote", {"name": name, **options}, status)


def test_a_chat_with_history_a_file_and_a_payload_becomes_a_scenario_that_replays(served):
    evals = name_other_agent()
    chat = Chat(served, evals)
    assert "really execute" in chat.started["notices"][0]
    chat.save("too-soon", status=400)

    calls = [data for event, data in chat.say("Refund A-7") if event == "call"]
    assert [(call["name"], call["args"]["order"]) for call in calls] == [
        ("look_up", "A-7"),
        ("refund", "A-7"),
    ]
    assert Path("refunds.log").read_text() == "49.9\n"
    note = upload("café note.txt", b"hello")
    *_, (_, turn) = chat.say("Read", files=[note], payload={"tone": "warm"})
    assert turn["output"] == "café note.txt says hello, in a warm tone."
    assert chat.say("Count")[-1][1]["output"] == "We have had 4 messages."

    chat.save("late-refund", status=409)
    assert chat.save("from-chat")["source"] == "recorded"
    assert served.call(f"GET {chat.address}")["state"] == "ended"
    served.call(f"POST {chat.address}/messages", {"message": "More"}, 409)
    assert not list(Path(".replaykit").glob("drafts/*"))
    run = served.call(f"POST {evals}/runs", {"mode": "dry", "confirmed": True})
    assert served.until("end", f"{evals}/runs/{run['id']}")["counts"]["pass"] == 1


def test_a_chat_goes_on_after_inputs_that_do_not_fit_and_is_kept_when_the_agent_raises(served):
    chat = Chat(served)
    served.call(f"POST {chat.address}/messages", {}, 400)
    event, refusal = chat.say("Say hi", payload={"tone": "warm"})[-1]
    assert (event, "payload" in refusal["text"]) == ("refused", True)
    chat.say("Refund A-7")
    assert chat.say("Raise trouble")[-1][1]["state"] == "failed"

    assert chat.save("went-wrong", rubric="Apologises.", bad=False)["source"] == "written"
    turns = replaykit.load("went-wrong").sample.turns
    assert [turn.message for turn in turns] == ["Refund A-7", "Raise trouble"]


def test_the_finished_turns_of_a_chat_outlive_a_crash(served):
    chat = Chat(served)
    chat.say("Refund A-7")
    assert chat.say("Crash")[-1][1]["error"].endswith("last words")
    chat.save("rescued")
    assert len(replaykit.load("rescued").golden.turns) == 1


def test_a_chat_that_hangs_takes_no_second_message_and_can_be_ended(served):
    chat = Chat(served)
    served.call(f"POST {chat.address}/messages", {"message": "Hang"})
    served.until("opened", chat.address)
    served.call(f"POST {chat.address}/messages", {"message": "Hello?"}, 409)
    assert served.call(f"DELETE {chat.address}")["state"] == "ended"


def test_a_chat_says_why_its_agent_cannot_start(served):
    change("till.py", "FEE = 0", "import nothing_like_this")
    assert "nothing_like_this" in served.until("end", Chat(served).address)["error"]


def test_nothing_of_a_refused_message_reaches_the_next_turn(served):
    talker = """
@replaykit.agent(message="messages")
def talker(messages: list, note: Path | None = None, copies: int = 1):
    return f"{[each['content'] for each in messages if each['role'] == 'user']} {note}"
"""
    Path("till.py").write_text(Path("till.py").read_text() + talker)
    served.call("POST /api/agents", {"id": "till:talker"})
    chat = Chat(served, "/api/agents/till:talker/evals")
    chat.say("One")
    event, _ = chat.say("Two", files=[upload("a.txt", b"a")], inputs={"copies": "many"})[-1]
    assert event == "refused"
    assert chat.say("Three", inputs={})[-1][1]["output"] == "['One', 'Three'] None"
