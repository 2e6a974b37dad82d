"""Every example in the README, the manual and the docstrings runs."""

import ast
import doctest
import re
import sys
from pathlib import Path

import pytest

import raggedpc

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.M | re.S)
INCLUDED = "--8<--"  # a script from examples/, which has a test of its own


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, block.start(1)), block[1])
        for block in BLOCK.finditer(text)
        if not block[1].startswith(INCLUDED)
    ]


def docstrings_of(source):
    """From the syntax tree, since doctest's finder skips classes that rename their module."""
    nodes = ast.walk(ast.parse(source.read_text(encoding="utf-8")))
    texts = [node for node in nodes if isinstance(node, ast.Constant) and ">>> " in str(node.value)]
    return [(node.lineno - 1, node.value) for node in texts]


def run_doctest(text, namespace, file, line):
    test = doctest.DocTestParser().get_doctest(text, {}, file.name, str(file), line)
    test.globs = namespace
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(test, clear_globs=False)
    assert attempted > 0
    assert failed == 0


def each(files):
    files = sorted(files)
    assert files
    return pytest.mark.parametrize("file", files, ids=[str(f.relative_to(ROOT)) for f in files])


@pytest.fixture(autouse=True)
def fresh_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    raggedpc.set_num_threads(None)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@each(filter(blocks_of, [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]))
def test_page(file):
    namespace = {"__name__": "__main__"}
    for line, code in blocks_of(file):
        if code.startswith(">>>"):
            run_doctest(code, namespace, file, line)
        else:
            exec(compile("\n" * line + code, str(file), "exec"), namespace)


@each(file for file in ROOT.glob("raggedpc/**/*.py") if ">>> " in file.read_text(encoding="utf-8"))
def test_docstrings(file):
    for line, text in docstrings_of(file):
        run_doctest(text, {"__name__": "__main__"}, file, line)
