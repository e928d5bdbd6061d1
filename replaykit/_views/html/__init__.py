"""Runs, diffs and reports as HTML."""


def draw(thing: object) -> str:
    raise NotImplementedError
