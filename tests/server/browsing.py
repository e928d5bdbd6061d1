"""What the browser tests share. Without Playwright, importing this skips them."""

import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect


def press(place, name):
    button = place.get_by_role("button", name=name, exact=True)
    button.wait_for()
    button.page.wait_for_load_state()  # A button does nothing until the scripts have run.
    button.click()


def choose(field, *values, **options):
    field.wait_for()
    field.page.wait_for_load_state()  # Nor does a choice.
    field.select_option(*values, **options)


def follow(place, name):
    place.get_by_role("link", name=name, exact=True).click()


def said(page):
    """The line that says what has just happened."""
    return expect(page.get_by_role("status"))
