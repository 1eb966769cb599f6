"""Runs modules of CPython's own regression suite plainly and under `tickline run --calls all`.

It fails on any test whose outcome differs, unless cpython_differences.toml gives the reason.
"""

import argparse
import fnmatch
import importlib.util
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from xml.etree import ElementTree

QUICK = ["test_threading", "test_gc", "test_sys", "test_import", "test_generators", "test_os"]
SLOW = ["test_subprocess", "test_signal", "test_importlib", "test_pickle"]
SLOW += ["test_asyncio.test_tasks", "test_multiprocessing_fork", "test_multiprocessing_spawn"]
LONGEST_S = 1800

# Some releases of 3.11 install these tests, but not the packages that run them.
MULTIPROCESSING = """
from test._test_multiprocessing import install_tests_in_module_dict
install_tests_in_module_dict(globals(), {method!r})
"""


def outcomes(module, launcher, only=()):
    """The outcome of each test or, if there are no results, the exit status of the run."""
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+") as log:
        results = Path(folder, "results.xml")
        words = ["-m", "test", module, "--junit-xml", results, *(f"--match={x}" for x in only)]
        if module.startswith("test_multiprocessing_"):
            words += ["--testdir", folder]
            words[2] = f"own_{module}"
            source = MULTIPROCESSING.format(method=module.rpartition("_")[2])
            Path(folder, f"{words[2]}.py").write_text(source)
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        command = [sys.executable, *launcher, *words]
        status = subprocess.run(command, cwd=folder, timeout=LONGEST_S, **streams).returncode
        if not results.exists():
            log.seek(0)
            return {module: (f"ended with status {status}", log.read()[-3000:])}
        found = {}
        for case in ElementTree.parse(results).iter("testcase"):
            problems = [part for part in case if part.tag in ("failure", "error", "skipped")]
            verdict = (problems[0].tag, problems[0].text) if problems else ("passed", "")
            found[case.get("name")] = verdict
        return found


def differences(module, only=()):
    plain = outcomes(module, [], only)
    ours = outcomes(module, ["-m", "tickline", "run", "--calls", "all"], only)
    if not any(verdict == "passed" for verdict, _ in plain.values()) and not only:
        sys.exit(f"{module} does not run even without tickline: {plain}")
    absent = "absent", ""
    pairs = {name: (plain.get(name, absent), ours.get(name, absent)) for name in plain | ours}
    return len(plain), {name: pair for name, pair in pairs.items() if pair[0][0] != pair[1][0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="by default, all that are listed here")
    parser.add_argument("--quick", action="store_true", help="only those that take seconds")
    arguments = parser.parse_args()
    if not importlib.util.find_spec("test") or not importlib.util.find_spec("test.test_gc"):
        sys.exit(f"{sys.executable} was installed without CPython's tests")
    listed = tomllib.loads(Path(__file__).with_name("cpython_differences.toml").read_text())
    patterns = [pattern for entry in listed["difference"] for pattern in entry["tests"]]

    def unlisted(found):
        return {k: v for k, v in found.items() if not any(fnmatch.fnmatch(k, p) for p in patterns)}

    failed = False
    for module in arguments.modules or (QUICK if arguments.quick else QUICK + SLOW):
        total, found = differences(module)
        unexpected = unlisted(found)
        # Some of these tests race by themselves, so a difference must show twice.
        if unexpected and module not in unexpected:
            unexpected = unlisted(differences(module, list(unexpected))[1])
        print(
            f"{module}: {total} tests, {len(found)} differ, {len(unexpected)} for no known reason"
        )
        for name, ((before, _), (after, details)) in unexpected.items():
            print(f"  {name}: {before} alone, and {after} under tickline\n{details}", flush=True)
        failed |= bool(unexpected)
    sys.exit(failed)


if __name__ == "__main__":
    main()
