"""Makes one plan a blocking method of `Client` and a coroutine of `AsyncClient`, each with its own types."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, overload

from .models import Entry, Page
from .paging import AsyncPager, Pager
from .sending import Plan, Result

if TYPE_CHECKING:
    from .clients import AsyncClient, Client

Args = ParamSpec("Args")
Pages = Callable[[str | None], Plan[Page[Entry]]]


class endpoint(Generic[Args, Result]):
    def __init__(self, plan: Callable[Concatenate[Any, Args], Plan[Result]]) -> None:
        self._plan = plan
        self.__doc__ = plan.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[Args, Result]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[Args, Coroutine[Any, Any, Result]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        plan = self._plan.__get__(client)
        return wraps(plan)(lambda *args, **options: client._run(plan(*args, **options)))


class listing(Generic[Args, Entry]):
    def __init__(self, pages: Callable[Concatenate[Any, Args], Pages[Entry]]) -> None:
        self._pages = pages
        self.__doc__ = pages.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[Args, Pager[Entry]]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[Args, AsyncPager[Entry]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        pages = self._pages.__get__(client)

        @wraps(pages)
        def method(*args: Any, **options: Any) -> Any:
            plan = pages(*args, **options)
            return client._pager(lambda cursor: client._run(plan(cursor)))

        return method
