"""Prints one of XProf's tools as JSON: FILE TOOL [MODULE]. It runs in XProf's own environment."""

import json
import shutil
import sys
import tempfile

from xprof.convert import raw_to_tool_data

file, tool, *module = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    copy = shutil.copy(file, f"{folder}/host.xplane.pb")
    if module:
        raw_to_tool_data.xspace_to_tool_names([copy])  # It writes the modules out.
    options = {"host": "host", "module_name": "".join(module), "memory_space": "0"}
    answer = json.loads(raw_to_tool_data.xspace_to_tool_data([copy], tool, options)[0])


def plain(table):
    if "cols" not in table:
        return table
    names = [column["id"] for column in table["cols"]]
    rows = [zip(names, row["c"], strict=False) for row in table["rows"]]
    return table.get("p", {}) | {
        "rows": [{name: (cell or {}).get("v") for name, cell in row} for row in rows]
    }


print(json.dumps([plain(table) for table in (answer if isinstance(answer, list) else [answer])]))
