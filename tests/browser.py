"""Headless Chromium, kept off the network, and what a page does in it."""

import contextlib
import io
import shutil
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--use-angle=swiftshader",  # WebGL without a GPU
    "--enable-unsafe-swiftshader",
]
_PATIENCE_MS = 120_000


@dataclass
class Visit:
    page: Any
    requests: list = field(default_factory=list)  # for anything outside the page itself
    errors: list = field(default_factory=list)
    dialogs: list = field(default_factory=list)

    def canvas(self):
        """What WebGL drew, as (height, width, 3), without the caption and the menu."""
        hide = "body * {visibility: hidden !important} canvas {visibility: visible !important}"
        shot = io.BytesIO(self.page.screenshot(style=hide))
        return np.asarray(pytest.importorskip("PIL.Image").open(shot).convert("RGB"))


@contextlib.contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextlib.contextmanager
def visit(browser, path, size=(800, 500)):
    """Open a k3d page and wait for its first picture."""
    viewport = dict(zip(("width", "height"), size, strict=True))
    with browser.new_context(offline=True, viewport=viewport) as context:
        context.set_default_timeout(_PATIENCE_MS)
        seen, address = Visit(context.new_page()), path.as_uri()

        def on_request(request):
            if request.url != address and not request.url.startswith(("data:", "blob:")):
                seen.requests.append(request.url)

        def on_dialog(dialog):
            seen.dialogs.append(dialog.message)
            dialog.dismiss()

        context.on("request", on_request)
        seen.page.on("dialog", on_dialog)
        seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
        seen.page.on("console", lambda m: m.type == "error" and seen.errors.append(m.text))
        seen.page.goto(address)
        seen.page.evaluate("K3DInstance.then(view => view.render(true)).then(() => null)")
        seen.page.wait_for_selector(".mathjax_ignore")  # the caption
        yield seen
