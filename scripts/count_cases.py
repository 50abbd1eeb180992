"""Prints "PASSED FAILED" for a JUnit report (.xml) or Meson's log of TAP programs (.json).

A skipped case is a failed one: it proves nothing, and nobody would notice.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# A case's name, and what went wrong if anything did.
Case = tuple[str, str | None]


def junit_cases(report: Path) -> Iterator[Case]:
    for case in ElementTree.parse(report).iter("testcase"):
        name = case.get("name", "")
        problem = next((child.tag for child in case if child.tag in ("failure", "error", "skipped")), None)
        # Node reports a file in which no test ran as a case that passed.
        if problem or not name.endswith(".test.mjs"):
            yield name, problem


def tap_cases(output: str) -> Iterator[Case]:
    for verdict, name in re.findall(r"^(ok|not ok)\b *(.*)", output, re.MULTILINE):
        if re.search(r"#\s*(skip|todo)", name, re.IGNORECASE):
            yield name, "skipped"
        else:
            yield name, None if verdict == "ok" else "failure"


def meson_cases(report: Path) -> Iterator[Case]:
    for line in report.read_text().splitlines():
        program = json.loads(line)
        cases = list(tap_cases(program["stdout"]))
        yield from cases
        if not cases:
            yield program["name"], "no cases"
        elif program["result"] != "OK" and not any(problem for _, problem in cases):
            yield program["name"], program["result"].lower()


def main() -> None:
    report = Path(sys.argv[1])
    try:
        cases = list(meson_cases(report) if report.suffix == ".json" else junit_cases(report))
    except (OSError, ValueError, ElementTree.ParseError) as error:
        sys.exit(f"test: cannot read the report {report.name} ({error}): see the runner's output above")
    if not cases:
        sys.exit(f"test: no case ran for the report {report.name}: check the test files and any filter")

    failures = [(name, problem) for name, problem in cases if problem]
    for name, problem in failures:
        print(f"{problem}: {name}", file=sys.stderr)
    print(len(cases) - len(failures), len(failures))


if __name__ == "__main__":
    main()
