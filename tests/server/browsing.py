"""What the browser tests share. Without Playwright, importing this skips them."""

import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def follow(place, name):
    place.get_by_role("link", name=name, exact=True).click()


def said(page):
    """The line that says what has just happened."""
    return expect(page.get_by_role("status"))
