"""S3 with the user's keys, and without any where there are none."""

import asyncio
import os
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import botocore.session
import fsspec.config
from s3fs import S3FileSystem

_IDENTITY = {"anon", "key", "username", "profile", "session", "aws_access_key_id"}
_SEARCHING = threading.Lock()


def s3_filesystem(options: Mapping[str, Any]) -> S3FileSystem:
    """Use the keys that are given or at hand. Without any, read as the public does."""
    given = {**fsspec.config.conf.get("s3", {}), **options}
    given |= given.get("client_kwargs") or {}
    if any(given.get(name) is not None for name in _IDENTITY) or _has_keys(ask_instance=False):
        return S3FileSystem(**options)
    return _UnsignedFirst(**{**options, "anon": True})


def _has_keys(ask_instance: bool) -> bool:
    settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    with _SEARCHING:
        return _search(ask_instance, settings)


@lru_cache(maxsize=16)
def _search(ask_instance: bool, settings: object) -> bool:
    providers = botocore.session.Session().get_component("credential_provider")
    if not ask_instance:  # off EC2, that request waits until it times out
        providers.remove("iam-role")
    return providers.load_credentials() is not None


class _UnsignedFirst(S3FileSystem):
    """Asks for an EC2 instance's role only to write, or once it has been refused."""

    _signed: S3FileSystem | None = None

    async def _call_s3(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if not method.startswith(("get_", "head_", "list_")):
            await self._find_role()
        return await self._request("_call_s3", method, *arguments, **keywords)

    async def _lsdir(self, *arguments: Any, **keywords: Any) -> Any:
        return await self._request("_lsdir", *arguments, **keywords)

    async def _find_role(self) -> bool:
        if self._signed is None and await asyncio.to_thread(_has_keys, ask_instance=True):
            self._signed = S3FileSystem(**{**self.storage_options, "anon": False})
        return self._signed is not None

    async def _request(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        if self._signed is None:
            try:
                return await getattr(super(), name)(*arguments, **keywords)
            except PermissionError as error:
                if not await self._find_role():
                    raise PermissionError(
                        f"{error}, and no AWS keys were found. If it is not public, set "
                        "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                    ) from None
        return await getattr(self._signed, name)(*arguments, **keywords)
