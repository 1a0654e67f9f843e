"""Edits of a large catalogue, as the API's lists follow them."""

from types import SimpleNamespace

import pytest

from agristream.api import catalogue
from agristream.api.lists import Lists
from schemas.requests import Filters, ListRequest
from tests.harness import item


@pytest.mark.parametrize("large", [False, True])
def test_only_a_large_catalogue_gathers_edits_and_never_a_withdrawal(store, monkeypatch, large):
    clock = SimpleNamespace(monotonic=lambda: 1.0)
    monkeypatch.setattr(catalogue, "time", clock)
    monkeypatch.setattr(catalogue, "_LARGE", 2 if large else 100)
    lists, asked = Lists("cpu"), ListRequest(filters=Filters(("Rain",)))

    def after(*events):
        store.replay(events)
        (page,) = lists.answer_all(store.connection, [asked])
        return "".join(each.item_id for each in page.items)

    def rain(key, **more):
        return item(key, categories=["Rain"], **more)

    assert after(rain("a"), rain("b"), item("c")) == "ab"
    assert after(rain("d")) == "abd"
    assert after(rain("c"), rain("e"), rain("a", withdrawn=True)) == ("bd" if large else "bcde")
    clock.monotonic = lambda: 2.0
    assert after() == "bcde"
