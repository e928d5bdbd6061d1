"""The agents that the command-line tests talk to."""

import dataclasses
import enum
import os
import signal
from pathlib import Path
from typing import BinaryIO, TextIO

import replaykit

paid = []


@replaykit.tool
def get_invoice(number) -> dict:
    if number.startswith("bad"):
        raise PermissionError(f"refused {number}")
    return {"invoice": {"number": number, "total": 49.9}}


@replaykit.tool
def pay_invoice(number, amount):
    paid.append(amount)
    return "paid"


def _settle(message, factor):
    number = message.split()[-1]
    try:
        total = get_invoice(number)["invoice"]["total"]
    except PermissionError as error:
        return str(error)
    pay_invoice(number, total * factor)
    return f"Paid {number}."


@replaykit.agent
def clerk(message: str):
    if message.startswith("crash"):
        raise RuntimeError(message)
    if message == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if message == "interrupt":
        raise KeyboardInterrupt
    print("a line from the agent")
    return _settle(message, 1)


@replaykit.agent
def generous(message: str):
    return _settle(message, 10)


@replaykit.agent
def curious(message: str):
    get_invoice("I-9")
    return _settle(message, 1)


@replaykit.agent
def hasty(message: str):
    pay_invoice("I-1", 49.9)
    return "Paid I-1."


@replaykit.agent
def crashing(message: str):
    raise RuntimeError(message)


@dataclasses.dataclass
class Job:
    number: str
    copies: int = 1


@replaykit.agent
def worker(job: Job):
    return f"{job.copies} of {job.number}"


class Speed(enum.StrEnum):
    FAST = "fast"


@replaykit.agent
def router(speed: Speed, weights: dict[int, float]):
    return repr((speed, weights))


@replaykit.agent
def nightly():
    return _settle("I-1", 1)


@replaykit.agent
def path_reader(message: str, upload: Path):
    return upload.read_text()


@replaykit.agent
def binary_reader(message: str, upload: BinaryIO):
    return upload.read().decode()


@replaykit.agent
def text_reader(message: str, upload: TextIO):
    return upload.read()


@replaykit.agent
def list_reader(message: str, uploads: list[Path]):
    return "".join(each.read_text() for each in uploads)
