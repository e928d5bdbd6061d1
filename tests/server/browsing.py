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


def unfold(place, name):
    place.locator("summary", has_text=name).first.click()


def fill(place, label, text):
    field = place.get_by_label(label, exact=True)
    field.wait_for()
    field.page.wait_for_load_state()  # Until the scripts have run, nothing notes what is typed.
    field.fill(text)


def save(page):
    """Press Save on a scenario's page, and wait until that has been drawn anew."""
    press(page, "Save")
    expect(page.locator("#editor")).to_be_hidden()


def await_end(page):
    """Wait for the run that the page shows to finish, as an agent has one run at a time."""
    expect(page.locator("#activity h2")).to_contain_text("finished")


def follow(place, name):
    place.get_by_role("link", name=name, exact=True).click()


def said(page):
    """The line that says what has just happened."""
    return expect(page.get_by_role("status"))
