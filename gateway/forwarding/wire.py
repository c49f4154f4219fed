"""One request to the gateway, and what its answer says of each record."""

import gzip
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from ...conf.errors import AcrelakeError
from .messages import Message
from .pacing import RULES


@dataclass(frozen=True)
class Answer:
    status: int
    """0 when none came."""
    content: Any = None
    """Its JSON, or for status 0 the cause."""
    retry_after_s: float = 0

    @property
    def cause(self) -> str:
        if not self.status:
            return f"no answer: {self.content}"
        detail = self.content.get("detail") if isinstance(self.content, dict) else None
        return f"HTTP {self.status}" + (f": {str(detail).rstrip('.')}" if detail else "")

    def problems(self, batch: Sequence[Message]) -> list[str | None] | None:
        """For each message, why it is rejected, if it is. None unless this is the gateway's own account of them all."""
        with suppress(KeyError, TypeError):
            if not batch[0].is_batched:  # The lake has the file, and holds whatever in it was wrong.
                return [None] if self.content["received_at"] else None
            results = self.content if isinstance(self.content, list) else self.content["results"]
            if len(results) == len(batch):
                return [_of_icar(each) if isinstance(self.content, list) else _of_event(each) for each in results]
        return None


def _of_event(result: dict[str, Any]) -> str | None:
    if result["status"] in ("accepted", "REPLAYED"):
        return None
    return f"{', '.join(result['reasons']) or result['status']}: {result['detail'] or 'an earlier record stands'}"


def _of_icar(result: dict[str, Any]) -> str | None:
    errors = [each for each in result["messages"] if each["severity"] == "Error"]
    return "; ".join(f"{each['type']}: {each['detail']}" for each in errors) or None


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would take the token to another host, and turn the POST into a GET."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class Wire:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
        except ValueError:
            is_whole = False
        if not is_whole or not re.fullmatch(r"[!-~]+", url) or "@" in url:
            raise AcrelakeError("The gateway's address must be like https://gateway.example.org:8750.")
        self.url, self._opener = url.rstrip("/"), build_opener(_NoRedirects)

    def probe(self) -> Answer:
        """It has no token, so a gateway that is there refuses it, in very few bytes."""
        return self._ask(Request(f"{self.url}/locations"))

    def send(self, batch: Sequence[Message], token: str) -> Answer:
        body, headers = batch[0].body, {"Content-Type": "application/octet-stream"}
        if batch[0].is_batched:
            body = gzip.compress(b"[" + b",".join(each.body for each in batch) + b"]", 6)
            headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        # In pieces, since the timeout is for each write, and a whole file can take long on a weak signal.
        pieces = (body[start : start + (1 << 14)] for start in range(0, len(body), 1 << 14))
        headers |= {"Authorization": f"Bearer {token}", "Content-Length": str(len(body))}
        return self._ask(Request(self.url + batch[0].route, pieces, headers))

    def _ask(self, request: Request) -> Answer:
        try:
            try:
                response = self._opener.open(request, timeout=RULES["timeout_s"])
            except HTTPError as refusal:
                response = refusal
            with response:
                body, wait, content = response.read(), response.headers.get("Retry-After", ""), None
        except (OSError, HTTPException) as error:
            return Answer(0, str(getattr(error, "reason", error)))
        with suppress(ValueError):
            content = json.loads(body)
        return Answer(response.status or 0, content, float(wait) if wait.isdecimal() else 0)
