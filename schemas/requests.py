"""What a portal may ask for."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, Self

from msgspec import Struct

from schemas.errors import RequestError
from schemas.fields import category_paths, day, identifier

MAX_K = 1_000  # items on a page, and on all the pages of one list


_YEAR = re.compile(r"^(\d{4})$")


def _checked[Given, Kept](name: str, clean: Callable[[Given], Kept], value: Given) -> Kept:
    try:
        return clean(value)
    except ValueError as error:
        raise RequestError(f"`{name}` {error}") from None


def checked_id(name: str, value: str) -> str:
    return _checked(name, identifier, value)


class Filters(Struct, frozen=True):
    """An item must lie in one of the categories, and cover some day of the range."""

    categories: tuple[str, ...] = ()
    start_date: date | None = None
    end_date: date | None = None

    @classmethod
    def read(cls, categories: Sequence[str], start: str | None, end: str | None) -> Self:
        """A year alone stands for all of it."""
        filters = cls(
            _checked("category", category_paths, tuple(categories)),
            _checked("from", day, _YEAR.sub(r"\1-01-01", start or "")),
            _checked("to", day, _YEAR.sub(r"\1-12-31", end or "")),
        )
        if categories and not filters.categories:
            raise RequestError("`category` is empty")
        if filters.start_date and filters.end_date and filters.end_date < filters.start_date:
            raise RequestError("`to` is before `from`")
        return filters


class ListRequest(Struct, frozen=True, kw_only=True):
    """`viewed` is a guest's history, or what a user has viewed since their stored clicks."""

    user_id: str | None = None
    viewed: tuple[str, ...] = ()  # oldest first
    similar_to: str | None = None
    k: int = 10
    filters: Filters = Filters()
    exclude: frozenset[str] = frozenset()
    include_seen: bool = False
    page: str | None = None  # the `next_page` of the page before

    def __post_init__(self) -> None:
        if self.user_id is not None:
            _checked("user", lambda text: identifier(text).encode(), self.user_id)

    @classmethod
    def read(
        cls,
        k: int,
        categories: Sequence[str] | None,
        start: str | None,
        end: str | None,
        exclude: Sequence[str] | None,
        page: str | None,
        user_id: str | None = None,
        **subject: Any,
    ) -> Self:
        """From the parameters of an address."""
        return cls(
            user_id=user_id and checked_id("user_id", user_id),
            k=k,
            filters=Filters.read(categories or (), start, end),
            exclude=frozenset(exclude or ()),
            page=page,
            **subject,
        )
