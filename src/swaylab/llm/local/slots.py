"""Sharing llama.cpp's slots among calls, so that the start that prompts share is read only once.

A slot holds one prompt and its reply. Left to itself, llama.cpp gives calls that start together a
slot each, and every slot reads the shared start of the prompts again. So a call here has two steps.
First the waiting calls read their prompts one after another, and each finds what the earlier calls
read in the cache. Then they all write their replies in one batch.

The choice of a slot affects only the speed, and never a reply.
"""

import threading
from typing import Any

Body = dict[str, Any]  # a request or a response in OpenAI's chat protocol


class Slots:
    """Slots sends chat requests to a llama.cpp server that runs in this process.

    Args:
        server: An `xllamacpp.Server`.
        count: The server's number of slots.
    """

    def __init__(self, server: Any, count: int) -> None:
        self._server = server
        self._count = count
        self._free = set(range(count))
        self._unread: set[int] = set()  # the slots whose calls have still to read their prompts
        self._writing: set[int] = set()
        self._changed = threading.Condition()
        self._reading = threading.Lock()

    def complete(self, body: Body) -> Body:
        """Return the response to a request. Its count of cached tokens covers both steps."""
        with self._changed:
            self._changed.wait_for(lambda: self._free)
            slot = min(self._free)  # llama.cpp puts only adjacent slots into one batch
            self._free.remove(slot)
            self._unread.add(slot)
        try:
            with self._reading:
                read = self._read(body, slot)
            with self._changed:
                self._unread.remove(slot)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._unread)
                self._writing.add(slot)
            written: Body = self._server.handle_chat_completions(body | {"id_slot": slot})
        finally:
            with self._changed:
                self._unread.discard(slot)
                self._writing.discard(slot)
                self._free.add(slot)
                self._changed.notify_all()
        if "usage" in read and "usage" in written:
            cached = read["usage"]["prompt_tokens_details"]["cached_tokens"]
            usage = written["usage"]
            read_again = usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
            usage["prompt_tokens_details"]["cached_tokens"] = max(cached - read_again, 0)
        return written

    def _read(self, body: Body, slot: int) -> Body:
        """Have a slot read a request's prompt, starting from the best match in the cache.

        llama.cpp searches its cache only for a request that names no slot, and gives that request
        the slot that has been idle longest. So every other idle slot first gets an empty prompt,
        which costs nothing. That also makes llama.cpp copy the idle slots' prompts to its cache.
        """
        for other in range(self._count):
            if other != slot and other not in self._writing:
                self._server.handle_completions({"prompt": "", "id_slot": other})
        read: Body = self._server.handle_chat_completions(body | {"max_tokens": 1})
        return read
