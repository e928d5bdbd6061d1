"""An agent that assigns to a wrapped client. The first release made `reading-1/assigning`."""

import replaykit


class Store:
    def __init__(self):
        self.items = {"A-1": 5}

    def __getitem__(self, key):
        return self.items[key]

    def __setitem__(self, key, value):
        self.items[key] = value


real = Store()
stock = replaykit.wrap(real, effect="write")


@replaykit.agent
def assigning(message: str):
    stock["B-2"] = stock["A-1"] + 7
    return f"There are {stock['B-2']} of B-2."
