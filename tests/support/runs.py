"""Writes runs as docs/run-format.md describes them, without the SDK."""

import json
import time


def _write(file, document):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"format": 1} | document))


class StoredRun:
    def __init__(self, path, **document):
        self.path = path
        _write(path / "run.json", {"created": 1e9} | document)

    def process(self, index=0, **document):
        now = time.time()
        usual = {"phase": "completed", "attempt": 1, "started": now - 100, "heartbeat": now}
        _write(self.path / "processes" / f"{index}.json", usual | {"lost_after": 600} | document)
        return self

    def earlier_attempt(self, number, **document):
        document = {"phase": "active", "attempt": number} | document
        _write(self.path / "attempts" / str(number) / "0.json", document)

    def metrics(self, lines, process=0, segment="1-000000"):
        file = self.path / "metrics" / str(process) / f"{segment}.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return file

    def capture(self, name, index, content=None, **receipt):
        """One process's part."""
        if content is not None:
            file = self.path / "plugins" / "profile" / name / f"host-{index}.xplane.pb"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            receipt = {"state": "stored", "file": file.name, "bytes": len(content)} | receipt
        usual = {"index": index, "processes": "all", "world_size": 2, "state": "recording"}
        _write(self.path / "captures" / name / f"{index}.json", usual | receipt)
        return self.path / "plugins" / "profile" / name
