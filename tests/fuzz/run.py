"""Fuzzes each parser on a core of its own. Usage: -m fuzz.run SECONDS [TARGET...]

A failing input is left in tests/fuzz/found/TARGET/, where the tests replay it.
"""

import os
import queue
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from fuzz.seeds import SEEDS
from support.program import ROOT

BUILD = ROOT / "build" / "address"
FOLDERS = {
    "xplane": "import/xplane hlo trace",
    "hlo": "hlo",
    "dumps": "import/dumps",
    "json": "import/chrome trace",
    "nvtx": "import/nsight trace",
    "archive": "import/nsight",
    "run": "runs runs/goodput",
}


def dictionary(target):
    """The words that the parser's own source looks for."""
    sources = [f for name in FOLDERS[target].split() for f in (ROOT / "src" / name).glob("*.[ch]*")]
    text = "".join(re.sub("#include.*", "", source.read_text()) for source in sources)
    words = {word for word in re.findall(r'"([^"\\\n]*)"', text) if 2 < len(word) < 50}
    words |= {"9223372036854775807", "-9223372036854775808", "4294967295", "1e308", "1e-308"}
    words |= {"\\xff" * 8 + "\\x7f", "\\x80" * 9 + "\\x01", "\\xff" * 9 + "\\x01"}
    return "".join(f'"{word}"\n' for word in sorted(words) if word.isascii())


def replay(inputs, found, variables, log):
    """The fuzzer gives an input to one analysis. Those that it kept now go to all."""
    command = [BUILD / "tests" / "fuzz" / "fuzz_replay", *inputs]
    done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=log)
    for failed in inputs[len(done.stdout.split()) :][:1]:
        shutil.copy(failed, found)
    return done.returncode


def fuzz(target, seconds, core):
    corpus, found = BUILD / "corpus" / target, ROOT / "tests" / "fuzz" / "found" / target
    corpus.mkdir(parents=True, exist_ok=True)
    found.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    words, log = corpus.with_suffix(".dict"), corpus.with_suffix(".log")
    words.write_text(dictionary(target))
    command = ["/usr/bin/taskset", "-c", str(core), BUILD / "tests" / "fuzz" / "fuzzer"]
    command += [corpus, found, f"-dict={words}", f"-artifact_prefix={found}/", "-max_len=65536"]
    command += [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=3000"]
    # The default schedule is quadratic in the edges that an input reaches, and here those are many.
    command += ["-entropic=0"]
    with log.open("w") as output, tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        # With no PATH, neither nsys nor the companion is started.
        variables = {
            "STEPSCOPE_FUZZ": target,
            "TMPDIR": scratch,
            "ASAN_OPTIONS": "malloc_context_size=2:detect_stack_use_after_return=0",
            "UBSAN_OPTIONS": os.environ.get("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1"),
        }
        status = subprocess.run(command, env=variables, stderr=output).returncode
        if status == 0:
            status = replay(sorted(corpus.iterdir()), found, variables, output)
    last = re.findall(r"^#(\d+).*cov: (\d+)", log.read_text(errors="replace"), re.M) or [(0, 0)]
    outcome = "no fault" if status == 0 else f"FAULT, see {log}"
    print(
        f"{target}: {int(last[-1][0]):,} inputs, {int(last[-1][1]):,} edges, {outcome}", flush=True
    )
    return status == 0


def main():
    cores = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def on_a_core(target):
        core = cores.get()
        try:
            return fuzz(target, int(sys.argv[1]), core)
        finally:
            cores.put(core)

    with ThreadPoolExecutor(cores.qsize()) as pool:
        return 0 if all(list(pool.map(on_a_core, sys.argv[2:] or SEEDS))) else 1


if __name__ == "__main__":
    sys.exit(main())
