"""Prints python/stepscope/reading/commands.py, from the program's declarations."""

import json
import subprocess
import sys
import textwrap
from typing import Any

Row = dict[str, Any]

ANALYSES = '''"""One method for each command that only reads. `make docs` writes this file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal

from stepscope.reading.results import Result


class Analyses(ABC):
    @abstractmethod
    def _run(self, command: str, arguments: Mapping[str, object]) -> Result: ...'''
RUN_COMMANDS = """class RunCommands(ABC):
    @abstractmethod
    def _run(self, command: str, arguments: Mapping[str, object]) -> Result: ..."""
TYPES = {"integer": "int", "quantity": "float | str", "text": "str", "list": "Sequence[str]"}


def keyword(name: str) -> str:
    return name.split()[-1].replace("-", "_")


def parameter(option: Row) -> str:
    if option["type"] == "flag":
        return f"{keyword(option['name'])}: bool = False"
    kind = TYPES[option["type"]]
    if option["choices"]:
        kind = f"Literal[{json.dumps(option['choices'].split())[1:-1]}]"
    return f"{keyword(option['name'])}: {kind} | None = None"


def method(command: Row, options: list[Row], tables: list[str]) -> str:
    positional = [f"{keyword(o['name'])}: str" for o in options if o["positional"]]
    keywords = [parameter(option) for option in options if not option["positional"]]
    if command["input"] == "two captures":
        positional = ['after: "Analyses | str | os.PathLike[str]"']
    parameters = ["self", *positional, *(["*", *keywords] if keywords else [])]
    notes = [
        command["meaning"],
        f"Tables: {', '.join(tables)}.",
        *(f"{keyword(o['name'])}: {o['meaning']}" for o in options),
    ]
    text = [line for note in notes for line in textwrap.wrap(note, 88, subsequent_indent="  ")]
    lines = [
        f"def {keyword(command['name'])}({', '.join(parameters)}) -> Result:",
        f'    """{text[0]}',
        *(f"    {line}" for line in text[1:]),
        '    """',
        f'    return self._run("{command["name"]}", locals())',
    ]
    return textwrap.indent("\n".join(lines), "    ")


def main() -> None:
    declared = json.loads(subprocess.check_output([sys.argv[1], "describe"]))["tables"]
    analyses, run_commands = [ANALYSES], [RUN_COMMANDS]
    for command in declared["commands"]:
        name = command["name"]
        options = [option for option in declared["options"] if option["analysis"] == name]
        if command["query"]:
            methods = analyses if "capture" in command["input"] else run_commands
            methods.append(method(command, options, command["tables"].split()))
    source = "\n\n".join([*analyses, *run_commands])
    subprocess.run([sys.executable, "-m", "ruff", "format", "-"], input=source.encode(), check=True)


if __name__ == "__main__":
    main()
