"""Nothing becomes public by accident, and nothing public goes away.

After adding a name or an argument on purpose: python -m tests.test_public_names
"""

import dataclasses
import importlib
import inspect
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LISTED = ROOT / "tests" / "public_names.txt"
SUBMODULES = ["compat.mccnn", "compat.open3d", "datasets", "distributed", "torch"]


def arguments(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return inspect.Signature([each for each in bare if each.name != "self"])


def members(label, kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for name in {*dir(kind), *(field.name for field in fields)} - {*dir(Exception), *dir(tuple)}:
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
            is_made_by_users = name in ("RaggedArray", "RaggedPointCloud", "Dataset")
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
