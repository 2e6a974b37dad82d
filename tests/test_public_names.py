"""Nothing becomes public by accident, and nothing public goes away.

After adding a name or an argument on purpose: python -m tests.test_public_names
At a release, add the new lines of public_names.txt to released_names.txt by hand.
"""

import dataclasses
import importlib
import inspect
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LISTED = ROOT / "tests" / "public_names.txt"
RELEASED = ROOT / "tests" / "released_names.txt"
SUBMODULES = [
    "compat.mccnn",
    "compat.open3d",
    "compat.open3d.layers",
    "compat.pyg",
    "compat.torch_cluster",
    "datasets",
    "distributed",
    "torch",
]


def arguments(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return inspect.Signature([each for each in bare if each.name != "self"])


def members(label, kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    inherited = {*dir(Exception), *dir(tuple)}
    for base in kind.__mro__:
        if base.__module__.startswith("torch."):
            inherited |= {*dir(base)} - {"forward"}
    for name in {*dir(kind), *(field.name for field in fields)} - inherited:
        if not name.startswith("_"):
            member = getattr(kind, name, None)
            is_method = isinstance(member, types.FunctionType | types.MethodType)
            yield f"{label}.{name}{arguments(member) if is_method else ''}"


def python_names():
    for module_name in ["raggedpc", *(f"raggedpc.{name}" for name in SUBMODULES)]:
        module = importlib.import_module(module_name)
        for name in module.__all__:
            label, value = f"{module_name}.{name}", getattr(module, name)
            if isinstance(value, type):
                yield from members(label, value)
            is_made_by_users = name in ("Boxes", "RaggedArray", "RaggedPointCloud", "Dataset")
            has_arguments = is_made_by_users or not isinstance(value, type)
            yield f"{label}{arguments(value) if has_arguments else ''}"


def command_line_names():
    from raggedpc._cli import main

    for command in main.list_commands(None):
        for parameter in main.get_command(None, command).params:
            yield from (f"raggedpc {command} {flag}" for flag in parameter.opts if flag[0] == "-")


def public_names():
    return sorted({*python_names(), *command_line_names()})


def test_the_public_names_are_those_listed():
    pytest.importorskip("torch")
    assert public_names() == LISTED.read_text().splitlines()


def parameters(text):
    """From "(a, *, b=1)", each parameter by name."""
    return inspect.signature(eval(f"lambda {text[1:-1]}: None", {})).parameters


def still_accepts(old, new):
    """Whether every call that the signature `old` took means the same under `new`."""
    old, new = parameters(old), parameters(new)

    def is_kept(was, now):
        is_in_place = list(old).index(was.name) == list(new).index(now.name)
        is_passed_alike = now.kind in (was.kind, now.POSITIONAL_OR_KEYWORD) and (
            is_in_place or was.kind in (was.KEYWORD_ONLY, was.VAR_KEYWORD)
        )
        return is_passed_alike and (
            was.default is was.empty or repr(was.default) == repr(now.default)
        )

    return all(name in new and is_kept(was, new[name]) for name, was in old.items()) and all(
        now.default is not now.empty or now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        for name, now in new.items()
        if name not in old
    )


def broken(released, today):
    """The released lines that today's no longer honour."""
    signatures = {line.partition("(")[0]: line.partition("(")[2] for line in today}

    def holds(name, _, old):
        new = signatures.get(name)
        return new == old or bool(old and new and still_accepts(f"({old}", f"({new}"))

    return [line for line in released if not holds(*line.partition("("))]


def test_every_released_name_still_works():
    pytest.importorskip("torch")
    assert broken(RELEASED.read_text().splitlines(), public_names()) == []


@pytest.mark.parametrize(
    ("today", "is_a_break"),
    [
        ("f(a, b=1, d=0, *, e=3, c=2)", False),
        ("f(a=None, b=1, c=2)", False),
        ("g(a, b=1, *, c=2)", True),
        ("f", True),
        ("f(a, b=1)", True),
        ("f(a, b=True, *, c=2)", True),
        ("f(a, b, *, c=2)", True),
        ("f(a, d=0, b=1, *, c=2)", True),
        ("f(a, *, b=1, c=2)", True),
        ("f(a, /, b=1, *, c=2)", True),
        ("f(a, b=1, *, c=2, d)", True),
    ],
)
def test_what_counts_as_a_break(today, is_a_break):
    assert bool(broken(["f(a, b=1, *, c=2)"], [today])) == is_a_break


def test_only_the_listed_modules_are_public():
    parts = {file.relative_to(ROOT).with_suffix("").parts for file in ROOT.glob("raggedpc/**/*.py")}
    names = {".".join(each[1:]).removesuffix(".__init__") for each in parts}
    public = {name for name in names if not any(part[0] == "_" for part in name.split("."))}
    assert public == {*SUBMODULES, "compat"}


def test_the_manual_has_them_all():
    import raggedpc

    pages = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    assert [
        name for name in raggedpc.__all__ + SUBMODULES if f"raggedpc.{name}\n" not in pages
    ] == []
    flags = {line.split()[2] for line in LISTED.read_text().splitlines() if " --" in line}
    manual = (ROOT / "docs" / "command-line.md").read_text()
    assert [flag for flag in flags if flag not in manual] == []


if __name__ == "__main__":
    LISTED.write_text("".join(f"{name}\n" for name in public_names()))
