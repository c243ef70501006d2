"""Preparing the next item of an iterator while the current one is in use."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, which must not be None, computing one ahead in a thread."""
    with ThreadPoolExecutor(1) as executor:
        upcoming = executor.submit(lambda: next(items, None))
        while (item := upcoming.result()) is not None:
            upcoming = executor.submit(lambda: next(items, None))
            yield item
