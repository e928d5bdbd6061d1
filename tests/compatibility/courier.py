"""The agent that the files in `parcel/` were made with. It must stay as it is."""

import replaykit


@replaykit.tool(effect="read")
def file_name(name: str) -> str:
    return name


@replaykit.tool(effect="write")
def ship(parcel: str) -> str:
    return "shipped"


@replaykit.agent(message="message")
def courier(message: str, label: str) -> str:
    file_name(label)
    ship("P-17")
    return "P-17 has shipped."


@replaykit.agent(message="message")
def muddled(message: str, label: str) -> str:
    ship("P-18")
    return "Done."


@replaykit.agent(message="message")
def idle(message: str, label: str) -> str:
    return "P-17 has shipped."
