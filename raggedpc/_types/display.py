"""How every public type shows itself: one `Description`, as text or as an HTML table."""

import html
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from raggedpc._basics.devices import on_device
from raggedpc._basics.untraced import untrace_members

_LINE_WIDTH = 95


class Description(NamedTuple):
    """Plain text throughout. Escaping is the business of whoever shows it."""

    headline: Sequence[str]
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[Sequence[str]] = ()  # a header, then rows; only notebooks have room for it
    preview: tuple[str, str] = ("", "")  # the fact that stands for the table in plain text


class Displayed:
    def __init_subclass__(cls) -> None:
        untrace_members(cls)  # here, since every public type derives from this one

    def _describe(self) -> Description:
        """Must stay quick at any size, compile nothing, and fetch only a few numbers from a GPU."""
        raise NotImplementedError

    def __repr__(self) -> str:
        headline, facts, _, preview = self._description()
        facts = [*facts, preview] if preview[1] else facts
        width = max((len(label) for label, _ in facts), default=0)
        lines = [f"<{type(self).__name__}: {', '.join(headline)}"]
        for label, text in facts:
            wrapped = textwrap.wrap(printable(text), _LINE_WIDTH - width, break_on_hyphens=False)
            lines += [
                f"  {'' if at else label:<{width}}  {part}" for at, part in enumerate(wrapped)
            ]
        return "\n".join(lines) + ">"

    def _repr_html_(self) -> str:
        headline, facts, table, _ = self._description()
        fact_rows = [_cells("th", [label]) + _cells("td", [text]) for label, text in facts]
        table_rows = [_cells("td" if at else "th", row, "right") for at, row in enumerate(table)]
        # The classes keep MathJax away from dollar signs in names.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{as_html(type(self).__name__)}</b>: {as_html(', '.join(headline))}</p>"
            f"{_table(fact_rows)}{_table(table_rows)}</div>"
        )

    def _description(self) -> Description:
        with on_device(getattr(self, "device", "cpu")):
            description = self._describe()
        return description._replace(facts=[fact for fact in description.facts if fact[1]])


def printable(text: str) -> str:
    """`text` with control characters and undecodable bytes spelled out, as in a Python string."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def as_html(text: str) -> str:
    return html.escape(printable(text))


def _cells(tag: str, texts: Sequence[str], align: str = "left") -> str:
    return "".join(f'<{tag} style="text-align:{align}">{as_html(text)}</{tag}>' for text in texts)


def _table(rows: Sequence[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="margin-left:0">{body}</table>' if rows else ""
