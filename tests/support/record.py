"""A folder to run commands in, with a stand-in for nsys on its PATH."""

import json
import os
import sys

from support.program import ROOT, run


class Shell:
    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        nsys = folder / "bin" / "nsys"
        nsys.write_text(f'#!/bin/sh\nexec {sys.executable} -m support.stand_in_nsys "$@"\n')
        nsys.chmod(0o755)
        self.env = {
            "PATH": f"{nsys.parent}:{os.environ['PATH']}",
            "PYTHONPATH": f"{ROOT / 'tests'}:{ROOT / 'bench'}",
            "XDG_CACHE_HOME": str(folder / "cache"),
        }

    def run(self, *arguments, **variables):
        return run(*arguments, cwd=self.folder, env=self.env | variables)

    def calls(self):
        path = self.folder / "calls"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def archives(self):
        return sorted(path.name for path in self.folder.glob("*.zip"))
