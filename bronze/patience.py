"""Asking a web service: three tries with back-off, and a breaker that leaves one which is down in peace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError

from pybreaker import CircuitBreaker, CircuitBreakerError
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from ..conf.errors import AcrelakeError

T = TypeVar("T")

_LONGEST_WAIT_S = 30
_REST_S = 60
_back_off = wait_random_exponential(0.3)


class PassingError(Exception):
    """A fault that another try may not meet. Its message never holds an address, where a key may travel."""

    def __init__(self, why: str, wait_s: float = 0) -> None:
        super().__init__(why)
        self.wait_s = wait_s


@cache
def breaker(service: str) -> CircuitBreaker:
    """One for each service, for the life of the process."""
    refusals = [AcrelakeError, HTTPError]
    return CircuitBreaker(fail_max=3, reset_timeout=_REST_S, exclude=refusals, throw_new_error_on_trip=False)


def patiently(service: str, ask: Callable[[], T]) -> T:
    tries = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, PassingError) and error.wait_s <= _LONGEST_WAIT_S),
        stop=stop_after_attempt(3),
        wait=_pause,
        reraise=True,
    )
    try:
        return tries(breaker(service).call, ask)
    except CircuitBreakerError:
        raise PassingError("it failed a moment ago") from None
    except PassingError as error:
        breaker(service).reset_timeout = max(_REST_S, error.wait_s)
        breaker(service).open()
        raise


@contextmanager
def passing_faults(*others: type[Exception]) -> Iterator[None]:
    """A busy service, a broken connection and a broken reply are passing faults. A refusal stays an `HTTPError`."""
    try:
        yield
    except HTTPError as refusal:
        if refusal.code != 429 and refusal.code < 500:
            raise
        raise PassingError(f"status {refusal.code}", _seconds(refusal.headers.get("Retry-After", ""))) from None
    except (OSError, HTTPException, ValueError, *others) as error:
        raise PassingError(type(error).__name__) from None


def _pause(state: RetryCallState) -> float:
    return getattr(state.outcome and state.outcome.exception(), "wait_s", 0) + _back_off(state)


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return int(retry_after)
    try:
        return max(0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return 0
