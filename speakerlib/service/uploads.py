"""Receives recordings into memory. They never reach the disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from speakerlib.errors import InputError, require
from speakerlib.service.workers import overloaded

_MOST_FILES = 32
_LARGEST_UPLOADS_HELD = 4
_LONGEST_PAUSE = 10  # Seconds.
_LONGEST_UPLOAD = 300


class Uploads:
    """Holds each body, and all of them together, within a limit."""

    def __init__(self, megabytes: float) -> None:
        self._megabytes = megabytes
        self._most_bytes = int(megabytes * 1e6)
        self._held: dict[int, int] = {}  # The bytes of each request that is under way.

    @asynccontextmanager
    async def received(self, request: Request, count: int | None) -> AsyncIterator[list[bytes]]:
        """Yields the body, or the files of a form. There must be `count` of them, or else at least one."""
        self._require_size(int(request.headers.get("content-length", 0)))
        try:
            files = await self._files(request)
            problem = f"the number of recordings must be {count or 'at least 1'}, not {len(files)}"
            require(len(files) == count if count else files, f"{problem}; several go in a multipart form")
            yield files
        finally:
            self._held.pop(id(request), None)

    def _require_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise HTTPException(413, f"the upload is over the limit of max_mb={self._megabytes:g}")

    async def _files(self, request: Request) -> list[bytes]:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return [b"".join([chunk async for chunk in self._chunks(request)])]
        parser = MultiPartParser(request.headers, self._chunks(request), max_files=_MOST_FILES, max_fields=0)
        parser.spool_max_size = self._most_bytes  # A larger file would be written to disk.
        try:
            parts = [part for _, part in (await parser.parse()).multi_items() if not isinstance(part, str)]
        except MultiPartException as error:
            raise InputError(f"a form must hold files alone, as from curl -F audio=@FILE. {error.message}") from None
        files = []
        for part in parts:
            with part.file:
                files.append(part.file.read())
        return files

    async def _chunks(self, request: Request) -> AsyncGenerator[bytes, None]:
        """Yields the body as it arrives, since it may have no stated length and may never end."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + _LONGEST_UPLOAD
        stream = request.stream()
        size = 0
        while True:
            try:
                async with asyncio.timeout_at(min(deadline, clock() + _LONGEST_PAUSE)):
                    chunk = await anext(stream, None)
            except (TimeoutError, ClientDisconnect):
                limits = f"it may pause for {_LONGEST_PAUSE} s, and take {_LONGEST_UPLOAD} s"
                raise HTTPException(408, f"the upload is too slow; {limits}", {"Connection": "close"}) from None
            if chunk is None:
                return
            size += len(chunk)
            self._require_size(size)
            self._held[id(request)] = size
            if sum(self._held.values()) > _LARGEST_UPLOADS_HELD * self._most_bytes:
                raise overloaded()
            yield chunk
