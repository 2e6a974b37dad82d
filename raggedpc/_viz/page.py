"""A k3d plot as one HTML page that needs nothing else."""

import re
from typing import Any

from raggedpc._types.display import as_html

# The browser itself then refuses to reach the network. k3d unpacks its own source and evaluates it.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' blob:; "
    "style-src 'unsafe-inline'; img-src data: blob:; connect-src data: blob:; "
    "font-src data: file: 'self'"  # embedded fonts name fallbacks, which are checked but not loaded
)
_COMPRESSION_LEVEL = 6  # 9 takes several times as long on coordinates, and gains nothing


def as_page(plot: Any, title: str) -> bytes:
    plot.snapshot_type = "full"
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<title>{as_html(title)}</title><link rel="icon" href="data:,">'
    )
    page = plot.get_snapshot(_COMPRESSION_LEVEL)
    return re.sub("<title>.*?</title>", lambda _: head, page, count=1).encode()
