"""The agents of the recordings in `exposed/` and `forms/`. They must go on doing the same."""

import collections
import email.message
import os

import httpx
import numpy as np
import pandas as pd

import replaykit

TOKEN = "planted7Qx41b9Zk03mw"
DOTENV = "SLACK_TOKEN=planted8Rz52c0Al14nx\npassword=hunter2hunter2\n"


@replaykit.tool(effect="read")
def read_settings():
    return {"github_token": TOKEN, "dotenv": DOTENV}


@replaykit.tool(effect="write")
def deploy(github_token, settings, replicas):
    return "deployed"


@replaykit.agent
def deployer(message: str) -> str:
    settings = read_settings()
    messages = [{"role": "user", "content": f"{message} With {DOTENV}"}]
    url = os.environ.get("MODEL_URL", "http://model.test")
    httpx.post(f"{url}/v1/messages", json={"model": "m", "max_tokens": 9, "messages": messages})
    deploy(os.environ.get("OTHER") or settings["github_token"], settings["dotenv"], np.int64(3))
    return "Deployed."


def stock():
    mail = email.message.EmailMessage()
    mail["To"] = "ann@example.com"
    mail.set_content("Three lamps are left.")
    days = pd.date_range("2026-01-02", periods=2, tz="Europe/Oslo", unit="us")
    return [
        pd.DataFrame({"sku": ["lamp", "desk"], "left": np.array([3, 0], "int32")}, index=days),
        np.float32(49.9),
        collections.ChainMap({"lamp": 3}),
        httpx.Response(404, text="gone"),
        mail,
    ]


get_stock = replaykit.tool(stock, name="get_stock")


@replaykit.agent
def counter(message: str) -> str:
    return f"There are {get_stock()[0]['left'].sum()}."
