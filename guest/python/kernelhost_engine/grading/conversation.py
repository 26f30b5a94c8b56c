"""The two jails take turns. Each message is a prompt for input, and the next one is its answer.

A message asks for something, returns a value or raises an error. A side that is waiting for a
result answers what it is asked meanwhile, which is how a student's function calls a test's.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from IPython.core.getipython import get_ipython

from .objects import SharedObjects


class Ended(BaseException):
    """The other side has no more to say."""


def _ask(text: str) -> str:
    kernel = get_ipython().kernel
    kernel._allow_stdin = True
    try:
        answer = kernel.raw_input(text)
    finally:
        kernel._allow_stdin = False  # input() must fail in a student's code, as in any other cell
    if not answer:
        raise Ended
    return answer


class Conversation(SharedObjects):
    def perform(self, operation: str, *arguments: Any) -> Any:
        raise NotImplementedError

    def remarks(self) -> Any:
        """What goes along with the next message."""
        raise NotImplementedError

    def hear(self, remarks: Any) -> None:
        raise NotImplementedError

    def give_up(self, error: Exception) -> str:
        """A message could not be made or read. Raises, or returns one to send instead."""
        raise NotImplementedError

    def converse(self, message: tuple[Any, ...], also: Iterable[Any] = ()) -> Any:
        """Sends the message, and serves the other side until it returns or raises."""
        while True:
            verb, *rest = self._exchange(message, also)
            if verb == "return":
                return rest[0]
            if verb == "raise":
                raise rest[0]
            try:
                message = ("return", self.perform(verb, *rest))
            except (Exception, SystemExit) as error:
                message = ("raise", error)
            also = rest

    def _exchange(self, message: tuple[Any, ...], also: Iterable[Any]) -> tuple[Any, ...]:
        try:
            text = self.pack((message, self.remarks()), also)
        except Exception as error:
            text = self.give_up(error)
        while True:
            text = _ask(text)
            try:
                (verb, first, *rest), remarks = self.unpack(text)
                self.hear(remarks)
                return verb, first, *rest
            except Exception as error:
                text = self.give_up(error)
