"""In a run with a great deal of text, the longest results are only skimmed."""

import replaykit

FILLER = "The quick brown fox jumps over the lazy dog.\n" * 500


def test_a_long_run_still_pins_its_answer_and_follows_an_id_from_its_start():
    tickets = iter(["TK-48213", "TK-90577", "TK-31846"])
    open_ticket = replaykit.tool(lambda: {"id": next(tickets)}, name="open_ticket", effect="write")
    close_ticket = replaykit.tool(lambda id: "ok", name="close_ticket", effect="write")

    @replaykit.tool(effect="read")
    def read_page(number: int):
        return f"{FILLER}Page {number} ends here. " + "The keeper is Ann Lee, " * (number == 79)

    def reader(keeper):
        opened = []

        @replaykit.agent
        def read(message: str):
            if message == "Close it.":
                close_ticket(opened.pop())
                return "Closed."
            if message == "Open a ticket.":
                opened.append(open_ticket()["id"])
                return "Opened."
            for number in range(80):
                read_page(number)
            return f"The keeper is {keeper}."

        return read

    with replaykit.record("long"):
        agent = reader("Ann Lee")
        for message in ("Open a ticket.", "Who is the keeper?", "Close it."):
            agent(message)

    replaykit.replay("long", agent=reader("Ann Lee"), mode="live").assert_passed()
    assert not replaykit.replay("long", agent=reader("Bob Ray"), mode="live").all_passed
