"""Lists, which fetch each page when the iteration reaches it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Generic

from .models import Entry, Page


class Pager(Generic[Entry]):
    def __init__(self, fetch: Callable[[str | None], Page[Entry]]) -> None:
        self._fetch = fetch

    def page(self, cursor: str | None = None) -> Page[Entry]:
        """The first page, or the one that an earlier page's `next_cursor` leads to."""
        return self._fetch(cursor)

    def pages(self, cursor: str | None = None) -> Iterator[Page[Entry]]:
        while True:
            yield (page := self.page(cursor))
            if (cursor := page.next_cursor) is None:
                return

    def __iter__(self) -> Iterator[Entry]:
        return (entry for page in self.pages() for entry in page.items)


class AsyncPager(Generic[Entry]):
    def __init__(self, fetch: Callable[[str | None], Awaitable[Page[Entry]]]) -> None:
        self._fetch = fetch

    async def page(self, cursor: str | None = None) -> Page[Entry]:
        """The first page, or the one that an earlier page's `next_cursor` leads to."""
        return await self._fetch(cursor)

    async def pages(self, cursor: str | None = None) -> AsyncIterator[Page[Entry]]:
        while True:
            yield (page := await self.page(cursor))
            if (cursor := page.next_cursor) is None:
                return

    def __aiter__(self) -> AsyncIterator[Entry]:
        return (entry async for page in self.pages() for entry in page.items)
