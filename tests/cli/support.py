"""Running the command, in this process or in its own."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import raggedpc
from raggedpc._cli import main


def invoke(line, code=0):
    # click 8.1 keeps the two streams apart only when asked.
    runner = CliRunner(mix_stderr=False) if hasattr(CliRunner(), "mix_stderr") else CliRunner()
    result = runner.invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def report(line, code=0):
    return json.loads(invoke(f"{line} --json", code).stdout)


def statuses(line, code=0):
    return [entry["status"] for entry in report(line, code)["files"]]


def start(line, **options):
    environment = {**os.environ, "PYTHONPATH": str(Path(raggedpc.__file__).parents[1])}
    command = [sys.executable, "-m", "raggedpc", *shlex.split(line)]
    return subprocess.Popen(command, env=environment, **options)
