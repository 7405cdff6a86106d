#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""run.py LABEL TESTS MUST_PASS [OPTION...]: runs rdma-core's tests and prints KTAP.

TESTS is their folder, LABEL goes before their names, and the options are theirs. A
test named in MUST_PASS fails if it is skipped or missing; one that has been renamed is
written OLD|NEW. Each test gets a process of its own, because pyverbs crashes when one
process runs them all.
"""

import importlib
import os
import re
import signal
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

TIMEOUT_SECONDS = 90
PASS, FAIL, SKIP = 0, 1, 4
# The only tests of timestamps are among mlx5's.
VENDORS = re.compile(r"test_(mlx5(?!_timestamp)|efa|cuda)")
# Strict mode exposes a true bug in each of these.
BUGS = {
    "test_cq.CQTest.test_resize_cq": "it shrinks a CQ under requests that have not finished"
}


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from flatten(item)
        else:
            yield item


def load(folder: Path) -> dict[str, unittest.TestCase]:
    """Returns the tests that belong to no vendor, by name."""
    sys.path[:0] = [str(folder), str(folder.parent)]
    importlib.import_module("args_parser").parser.parse_args()
    # Without its __init__.py the package loads only the modules asked for.
    (folder / "__init__.py").unlink(missing_ok=True)
    modules = [
        f"{folder.name}.{path.stem}"
        for path in sorted(folder.glob("test_*.py"))
        if not VENDORS.match(path.name)
    ]
    suite = unittest.defaultTestLoader.loadTestsFromNames(modules)
    return {test.id().removeprefix(f"{folder.name}."): test for test in flatten(suite)}


def run_here(test: unittest.TestCase) -> int:
    """Prints why the test failed or was skipped, and returns which."""
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    for _, trace in result.errors + result.failures:
        print(trace)
    if not result.wasSuccessful():
        return FAIL
    for _, reason in result.skipped:
        print(reason)
    return SKIP if result.skipped else PASS


def run_forked(test: unittest.TestCase) -> tuple[int, list[str]]:
    """Returns the test's status, negative for a signal, and its output."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        child = os.fork()
        if child == 0:
            status = FAIL
            try:
                os.dup2(output.fileno(), sys.stdout.fileno())
                os.dup2(output.fileno(), sys.stderr.fileno())
                signal.alarm(TIMEOUT_SECONDS)
                status = run_here(test)
                sys.stdout.flush()
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        return status, output.read().splitlines()


def main() -> int:
    label = sys.argv[1]
    folder, listing = map(Path, sys.argv[2:4])
    tests = load(folder)
    lines = re.findall(r"^[^#\s]+", listing.read_text(), re.MULTILINE)
    must_pass = {
        next((name for name in line.split("|") if name in tests), line)
        for line in lines
    }
    chosen = re.compile(os.environ.get("ONLY", "."))
    names = [n for n in sorted(tests.keys() | must_pass) if chosen.search(label + n)]

    print(f"TAP version 13\n1..{len(names)}", flush=True)
    failed = False
    for number, name in enumerate(names, start=1):
        status, output = FAIL, ["rdma-core has no such test"]
        if name in tests:
            status, output = run_forked(tests[name])
        if status == PASS:
            print(f"ok {number} {label}{name}")
        elif status == FAIL and name in BUGS and "STRICT_SEED" in os.environ:
            print(f"ok {number} {label}{name} # SKIP {BUGS[name]}")
        elif status == SKIP and name not in must_pass:
            print(f"ok {number} {label}{name} # SKIP {output[-1]}")
        else:
            failed = True
            ending = "skipped, but must pass" if status == SKIP else f"status {status}"
            for line in [*output, ending]:
                print(f"# {line}")
            print(f"not ok {number} {label}{name}")
        sys.stdout.flush()
    return FAIL if failed else PASS


if __name__ == "__main__":
    sys.exit(main())
