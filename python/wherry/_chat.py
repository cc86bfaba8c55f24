"""Text generation with a language model, here or on any device."""

import operator
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, Unpack

from wherry import _native
from wherry._errors import InputError, UsageError
from wherry._keywords import ChatKeywords, ReplyKeywords
from wherry._module import Module
from wherry._tools import request
from wherry._workspace import StrPath

#: For the chat template, as in {"enable_thinking": False}.
Variables: TypeAlias = Mapping[str, bool | int | str]

_SPECIAL, _FRAMED = 1, 2


def _utf8(text: str) -> bytes:
    if not isinstance(text, str):
        raise InputError(f"a {type(text).__name__} is not text", "give a str")
    # A lone surrogate is then refused like any other text that is not UTF-8.
    return text.encode(errors="surrogatepass")


def _ids(tokens: Iterable[int]) -> list[int]:
    if isinstance(tokens, bytes | bytearray):
        raise InputError("bytes are neither text nor tokens", "decode them to a str")
    ids = [operator.index(token) for token in tokens]
    if not all(0 <= token < 2**31 for token in ids):
        raise InputError("a token's id is negative, or too large")
    return ids


def _checked(variables: Variables | None) -> dict[Any, bool | int | str]:
    for name, value in (variables or {}).items():
        is_text = isinstance(value, str) and "\0" not in value
        if not is_text and not (isinstance(value, int) and -(2**31) <= value < 2**31):
            raise UsageError(
                f"the variable {name!r} cannot be {value!r}",
                "give a bool, a 32-bit int, or a str with no NUL",
            )
    return dict(variables or {})


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]


@dataclass(frozen=True)
class Reply:
    """What `wherry chat --json` prints."""

    text: str
    #: Without the stop token.
    tokens: list[int]
    prompt_tokens: list[int]
    #: How many of those were in the cache already.
    cached_tokens: int
    finish: Literal["open", "stop", "length", "cancelled", "failed"]


class Tokenizer:
    """That of a GGUF file, a model's folder or a module. Nothing is compiled or run."""

    def __init__(self, model: StrPath | Module) -> None:
        workspace, file, _ = request(model, {})
        self._native = _native.Tokenizer(workspace, file)

    def __len__(self) -> int:
        return self._native.size()

    def find(self, text: str) -> int | None:
        """The id of the token that is exactly this text."""
        return self._native.find(_utf8(text))

    def encode(self, text: str, *, special: bool = False, framed: bool = False) -> list[int]:
        """With `special`, text may spell control tokens. `framed` adds BOS and the like."""
        return self._native.encode(_utf8(text), _SPECIAL * special | _FRAMED * framed)

    def decode(self, tokens: Iterable[int], *, special: bool = False) -> str:
        """With `special`, control tokens are spelled out."""
        return self._native.decode(_ids(tokens), _SPECIAL * special)

    def apply_template(
        self, messages: Iterable[Mapping[str, str]], variables: Variables | None = None
    ) -> Prompt:
        """Each message has a "role" and a "content", which never becomes a control token."""
        checked = []
        for message in messages:
            if message.keys() != {"role", "content"}:
                raise InputError('a message must have a "role" and a "content", and no more')
            checked.append(_native.Message(message["role"], _utf8(message["content"])))
        return Prompt(*self._native.apply_template(checked, _checked(variables)))


class Chat:
    """A conversation with a GGUF file, a model's folder or a module, and the model's cache.

    The keywords here and of each reply are the flags of `wherry chat`. Threads take turns.
    """

    def __init__(self, model: StrPath | Module, **options: Unpack[ChatKeywords]) -> None:
        talk = _native.Talk(*request(model, options, whole=True))
        self._talk: _native.Talk | None = talk
        self._lock = threading.RLock()
        self._turn = 0
        self.tokenizer = Tokenizer.__new__(Tokenizer)
        self.tokenizer._native = talk.tokenizer()

    @contextmanager
    def _held(self) -> Iterator[_native.Talk]:
        with self._lock:
            if not self._talk:
                raise UsageError("the chat is closed", "make another")
            yield self._talk

    @property
    def messages(self) -> list[dict[str, str]]:
        """A copy of the conversation."""
        with self._held() as talk:
            return [{"role": each.role, "content": each.content} for each in talk.messages()]

    @property
    def reply(self) -> Reply:
        """The last one, so far."""
        with self._held() as talk:
            return Reply(**talk.reply())

    def add(self, role: str, content: str) -> None:
        """Adds a message, and runs nothing."""
        with self._held() as talk:
            talk.add(_native.Message(role, _utf8(content)))

    def erase(self, first: int = 0, count: int = sys.maxsize) -> None:
        """Removes messages, by default all."""
        if first < 0 or count < 0:
            raise UsageError("the first message and the count cannot be negative")
        with self._held() as talk:
            talk.erase(first, count)

    def stream(
        self, text: str, *, variables: Variables | None = None, **options: Unpack[ReplyKeywords]
    ) -> Iterator[str]:
        """The user's turn. The reply is made as it is read, and ends if another one starts."""
        with self._held() as talk:
            talk.start(_utf8(text), _native.ReplyOptions(dict(options), _checked(variables)))
            return self._new_turn()

    def send(
        self, text: str, *, variables: Variables | None = None, **options: Unpack[ReplyKeywords]
    ) -> Reply:
        """The user's turn, and the model's whole reply."""
        with self._lock:
            return self._whole(self.stream(text, variables=variables, **options))

    def stream_completion(
        self, prompt: str | Iterable[int], **options: Unpack[ReplyKeywords]
    ) -> Iterator[str]:
        """Continues text or tokens, with no template and outside the conversation."""
        tokens = self.tokenizer.encode(prompt, framed=True) if isinstance(prompt, str) else prompt
        with self._held() as talk:
            talk.start_completion(_ids(tokens), _native.ReplyOptions(dict(options), {}))
            return self._new_turn()

    def complete(self, prompt: str | Iterable[int], **options: Unpack[ReplyKeywords]) -> Reply:
        """The same, all at once."""
        with self._lock:
            return self._whole(self.stream_completion(prompt, **options))

    def _new_turn(self) -> Iterator[str]:
        turn = self._turn = self._turn + 1

        def piece() -> str:
            with self._held() as talk:
                return talk.next() if turn == self._turn else ""

        return iter(piece, "")

    def _whole(self, pieces: Iterator[str]) -> Reply:
        for _ in pieces:
            pass
        return self.reply

    def cancel(self) -> None:
        """From any thread. The open reply ends with the text that it has."""
        if talk := self._talk:
            talk.cancel()

    def close(self) -> None:
        """Lets go of the device."""
        self.cancel()
        with self._lock:
            self._talk = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
