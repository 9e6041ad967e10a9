"""A fake nsys whose report has GPU events. test_real_nsys.py checks what the real one does."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from support.nsight import SECRET, step_hlo, xla_job

verb, *words = sys.argv[1:]
at = next(i for i, word in enumerate(words) if word.startswith("--output="))
output = Path(words[at].partition("=")[2])
with Path("calls").open("a") as calls:
    print(json.dumps({"words": sys.argv[1:], "flags": os.environ.get("XLA_FLAGS")}), file=calls)

if verb == "export":
    if os.environ.get("EXPORT_FAILS"):
        sys.exit("Cannot read the report")
    export = xla_job(
        process=int(os.environ.get("RANK", 0)) + 7, start_ns=int(os.environ.get("START", 10**18))
    )
    log = ["Starting", "Stopping"][: 1 if os.environ.get("RANGE") == "open" else 2]
    export.tables["DIAGNOSTIC_EVENT"] = [
        {"text": f"{w} the profiling session using NVTX trigger."} for w in log
    ]
    export.tables["TARGET_INFO_CUDA_DEVICE"] = [
        {"pid": export.process, "cudaId": 0, "gpuId": 3, "addedLater": SECRET}
    ]
    with tempfile.TemporaryDirectory() as scratch:
        output.write_bytes(export.write(Path(scratch)).read_bytes())
    sys.exit()

signal.signal(signal.SIGTERM, lambda *_: command.terminate())
command = subprocess.Popen(words[at + 1 :])
status = command.wait()
if os.environ.get("NO_IMPORTER"):
    output.with_suffix(".qdstrm").write_text("events")
elif os.environ.get("RANGE") != "never":
    output.with_suffix(".nsys-rep").write_text(f"NVIDIA Tegra Profiler Report {SECRET}")
if not os.environ.get("NO_DUMP"):
    dump = Path(re.search(r"--xla_dump_to=('[^']*'|\S+)", os.environ["XLA_FLAGS"])[1].strip("'"))
    dump.mkdir(exist_ok=True)
    (dump / "module_0007.jit_step.sm_9.0_gpu_after_optimizations.hlo.pb").write_bytes(step_hlo())
sys.exit(status if status >= 0 else 128 - status)
