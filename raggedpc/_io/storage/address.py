"""The text of an fsspec URL, with the parts that may be credentials kept apart."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

_WEB_SCHEMES = ("http", "https")
# A scheme of one letter is a drive.
_START = re.compile(r"((?:[a-z][\w+.-]*::)*)([a-z][\w+.-]+)://", re.I | re.A)
# Generated passwords hold slashes, which people do not escape. A port is no password.
_PASSWORD = r"[^/@:]*:(?!\d+/)[^@]*@(?:[^/]*@)?"
_WEB_PARTS = re.compile(rf"({_PASSWORD}|[^/?]*@|)([^?#]*)(.*)", re.S)
# Elsewhere `?` is a wildcard, and `container@account` names a place.
_OTHER_PARTS = re.compile(rf"({_PASSWORD}|)(.*?)(\?[\w.-]+=.*|)", re.S)
_PRIVATE_IN_TEXT = re.compile(r"(?<=://)[^/\s]*@|\?[\w.-]+=[^\s'\"]*")
# A shorter secret is hidden only where it stands alone, or it would riddle the text.
_LEAST_DISTINCT_LENGTH = 8


@dataclass(frozen=True, repr=False)
class Address:
    """`layers scheme:// login path query archive`. Its `str` has no login and no query."""

    layers: str  # such as "simplecache::"
    scheme: str
    login: str  # such as "user:password@"
    path: str  # from the host or bucket on, without a slash at the end
    query: str
    archive: str  # what follows "::" in "zip://a.laz::s3://bucket/all.zip"

    def __str__(self) -> str:
        archive = f"::{parse(self.archive) or self.archive}" if self.archive else ""
        return f"{self.layers}{self.scheme}://{self.path}{archive}"

    @property
    def is_web(self) -> bool:
        return self.scheme in _WEB_SCHEMES

    def link(self) -> str:
        """The part of the chain that names the file, with its credentials."""
        return f"{self.scheme}://{self.login}{self.path}{self.query}"

    def chain(self) -> str:
        """The whole URL, with its credentials."""
        return self.layers + self.link() + (f"::{self.archive}" if self.archive else "")

    def protocols(self) -> set[str]:
        archive = parse(self.archive)
        inner = archive.protocols() if archive else set()
        return {*self.layers.split("::")[:-1], self.scheme, *inner}

    def secrets(self) -> Iterator[str]:
        yield from re.split("[:/@]", self.login)
        yield from re.findall(rf"[^?&=#]{{{_LEAST_DISTINCT_LENGTH},}}", self.query)
        if archive := parse(self.archive):
            yield from archive.secrets()


def parse(text: str) -> Address | None:
    """None for what is no URL."""
    start = _START.match(text)
    if start is None:
        return None
    layers, scheme = start[1].lower(), start[2].lower()
    link, _, archive = text[start.end() :].partition("::")
    parts = (_WEB_PARTS if scheme in _WEB_SCHEMES else _OTHER_PARTS).fullmatch(link)
    assert parts is not None  # Every part may be empty.
    login, path, query = parts.groups()
    return Address(layers, scheme, login, path.rstrip("/") or path[:1], query, archive)


def without_secrets(text: str, address: Address, options: Mapping[str, Any]) -> str:
    """Another library's message, less any URL's login and query and the options' values."""
    text = _PRIVATE_IN_TEXT.sub("", text)
    words = [word for secret in (*address.secrets(), *_strings(options)) for word in secret.split()]
    spellings = {form for word in words for form in (word, quote(word, safe=""), unquote(word))}
    for secret in sorted(spellings, key=len, reverse=True):
        pattern = re.escape(secret)
        if len(secret) < _LEAST_DISTINCT_LENGTH:
            pattern = rf"(?<!\w){pattern}(?!\w)"
        text = re.sub(pattern, "***", text)
    return text


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
