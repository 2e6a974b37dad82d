"""``python -m raggedpc`` is the ``raggedpc`` command."""

from raggedpc._cli import main as _main

if __name__ == "__main__":
    _main(prog_name="raggedpc")
