"""HTTP that waits for a busy server, and never takes an outage for an absent file."""

import asyncio
from typing import Any
from urllib.parse import quote

import aiohttp
from fsspec.implementations.http import HTTPFileSystem

PAUSES = 0.25, 0.5, 1, 2, 4
"""The seconds before each further attempt, unless the server asks for more."""
MAX_PAUSE = 30
_BUSY = {408, 429, 500, 502, 503, 504}


class OutageError(Exception):
    """No answer about a file. fsspec would take an error of aiohttp or the OS for absence."""


async def _retry(request: Any, send: Any) -> Any:
    for pause in (*PAUSES, None):
        try:
            response = await send(request)
        except aiohttp.ClientConnectorError as error:  # most often a wrong address
            raise OutageError(str(error)) from None
        except aiohttp.ClientConnectionError as error:
            cause, asked = str(error), ""
        else:
            if response.status not in _BUSY and response.status < 500:
                return response
            cause = f"the server answers {response.status} {response.reason}"
            asked = response.headers.get("Retry-After", "")
            response.release()
        if pause is None or request.method not in ("GET", "HEAD"):
            break
        await asyncio.sleep(max(pause, min(int(asked), MAX_PAUSE) if asked.isdecimal() else 0))
    raise OutageError(cause)


class RetryingHTTP(HTTPFileSystem):
    """fsspec's file system, for which only a 404 means that there is no such file."""

    protocol = ("http", "https")  # which older releases of fsspec leave out

    def __init__(self, client_kwargs: Any = None, **options: Any) -> None:
        super().__init__(
            client_kwargs={"middlewares": [_retry], **(client_kwargs or {})}, **options
        )

    def encode_url(self, url: str) -> Any:
        """Send a query as it was given, since a signature may cover its very spelling."""
        path, mark, query = url.partition("#")[0].partition("?")
        query = quote(query, safe="%!$&'()*+,/:;=?@")
        encoded = super().encode_url(path)
        return type(encoded)(f"{encoded}{mark}{query}", encoded=True)

    def _raise_not_found_for_status(self, response: Any, url: str) -> None:
        if response.status == 403:
            raise PermissionError("the server answers 403 Forbidden")
        super()._raise_not_found_for_status(response, url)

    async def _info(self, url: str, **options: Any) -> Any:
        try:
            return await super()._info(url, **options)
        except FileNotFoundError as error:
            if getattr(error.__cause__, "status", None) == 404:
                raise
            raise error.__cause__ or error from None

    async def _cat_file(self, url: str, start: Any = None, end: Any = None, **options: Any) -> Any:
        content = await super()._cat_file(url, start, end, **options)
        # A plain server ignores the range, and sends the whole file.
        asked = (end or 0) - (start or 0)
        return content[start:end] if 0 < asked < len(content) else content
