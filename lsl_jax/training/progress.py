"""Progress bars and notes on standard error. They are silent unless `showing` is active."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from lsl_jax.training.hosts import is_first_host

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def showing(enabled: bool = True) -> Iterator[None]:
    """Show the progress of whatever runs inside, on the first host."""
    if not enabled or not is_first_host() or _display.get() is not None:
        yield
        return
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


def note(message: str) -> None:
    if display := _display.get():
        display.console.print(message)


@contextmanager
def track(title: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """A bar for one stage, which leaves a line behind. Yields the function that advances it."""
    display = _display.get()
    if display is None or title is None:
        yield lambda _: None
        return
    task, start = display.add_task(title, total=total), display.get_time()
    try:
        yield lambda done: display.advance(task, done)
    finally:
        display.remove_task(task)
    note(f"{title}: {display.get_time() - start:.1f} s")
