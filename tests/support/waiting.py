import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

# Seconds. Only a failing test waits this long, so it is set for a loaded machine.
PATIENCE = 60.0


def wait_until(condition: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or condition}; it last gave {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def in_background(function: Callable[..., T], *args: Any, **kwargs: Any) -> Future[T]:
    """Calls `function` on a thread of its own, which cannot keep a failed run from ending."""
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future
