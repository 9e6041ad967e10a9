"""Prints python/stepscope/reading/analyses.py, from the program's declarations."""

import json
import subprocess
import sys
import textwrap
from typing import Any

HEAD = '''"""One method for each analysis. `make docs` writes this file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

from stepscope.reading.results import Result


class Analyses(ABC):
    @abstractmethod
    def _run(
        self, analysis: str, options: Mapping[str, object], after: object = None
    ) -> Result: ...'''
TYPES = {None: "bool", "N": "int", "RATE": "float | str", "PERCENT": "float | str"}


def parameter(option: dict[str, Any]) -> str:
    name = option["name"].replace("-", "_")
    if option["value"] is None:
        return f"{name}: bool = False"
    kind = TYPES.get(option["value"], "str")
    if option["choices"]:
        kind = f"Literal[{json.dumps(option['choices'].split())[1:-1]}]"
    return f"{name}: {kind} | None = None"


def method(analysis: dict[str, Any], options: list[dict[str, Any]], tables: list[str]) -> str:
    name = analysis["name"]
    after = ['after: "Analyses | str | os.PathLike[str]"'] if name == "diff" else []
    notes = [
        analysis["meaning"],
        f"Tables: {', '.join(tables)}.",
        *(f"{o['name'].replace('-', '_')}: {o['meaning']}" for o in options),
    ]
    text = [line for note in notes for line in textwrap.wrap(note, 88, subsequent_indent="  ")]
    values = [f'"{o["name"]}": {o["name"].replace("-", "_")}' for o in options]
    lines = [
        f"def {name.replace('-', '_')}(",
        *(f"    {part}," for part in ["self", *after, "*", *map(parameter, options)]),
        ") -> Result:",
        f'    """{text[0]}',
        *(f"    {line}" for line in text[1:]),
        '    """',
        "    options = {",
        *(f"        {value}," for value in values),
        "    }",
        f'    return self._run("{name}", options{", after" if after else ""})',
    ]
    return textwrap.indent("\n".join(lines), "    ")


def main() -> None:
    declared = json.loads(subprocess.check_output([sys.argv[1], "describe"]))["tables"]
    methods = []
    for analysis in declared["analyses"]:
        name = analysis["name"]
        options = [option for option in declared["options"] if option["analysis"] == name]
        tables = dict.fromkeys(c["table"] for c in declared["columns"] if c["analysis"] == name)
        if name != "sql":
            methods.append(method(analysis, options, list(tables)))
    source = "\n\n".join([HEAD, *methods])
    subprocess.run([sys.executable, "-m", "ruff", "format", "-"], input=source.encode(), check=True)


if __name__ == "__main__":
    main()
