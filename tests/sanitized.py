"""Runs the tests on a sanitized build, and fails if any process of theirs made a report.

Usage: sanitized.py BUILD [PYTEST ARGUMENTS]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

build = Path(sys.argv[1]).resolve()
reports = build / "reports"
shutil.rmtree(reports, ignore_errors=True)
reports.mkdir()
companion = build / "stepscope-companion"
companion.unlink(missing_ok=True)
companion.symlink_to(Path(sys.executable).parent / companion.name)

# To files, since a test may expect a failure, or not look at a server's errors.
shared = f"log_path={reports}/report:exitcode=66"
variables = os.environ | {
    "STEPSCOPE_PROGRAM": str(build / "stepscope"),
    "STEPSCOPE_BUILD": str(build),
    "ASAN_OPTIONS": f"{shared}:allocator_may_return_null=1",
    "UBSAN_OPTIONS": f"{shared}:halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": f"{shared}:die_after_fork=0:report_thread_leaks=0:atexit_sleep_ms=0"
    f":suppressions={Path(__file__).resolve().with_name('tsan-suppressions.txt')}",
}
commands = [
    [build / "tests" / "unit" / "unit_tests", "--gtest_brief=1"],
    [sys.executable, "-m", "pytest", "-q", *sys.argv[2:]],
]
failed = [subprocess.run(command, env=variables).returncode != 0 for command in commands]
found = sorted(reports.iterdir())
for report in found[:3]:
    print(report.read_text(errors="replace")[:6000])
print(f"{len(found)} reports in {reports}")
sys.exit(1 if found or any(failed) else 0)
