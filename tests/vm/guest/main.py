"""Runs the named tests, with progress on stdout and a JUnit report on a serial port."""

import os
import sys
import termios
import time
import unittest
from xml.etree import ElementTree

REPORT_PORT = "/dev/ttyS2"


class Result(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.suite = ElementTree.Element("testsuite", name="vm")
        self.last_ended = time.monotonic()

    def record(self, test, problem=None, details=""):
        case = ElementTree.SubElement(self.suite, "testcase", name=test.id())
        if problem:
            ElementTree.SubElement(case, problem)
        print(f"{problem or 'ok':8}{test.id()} ({time.monotonic() - self.last_ended:.0f} s)")
        print(details, end="")
        self.last_ended = time.monotonic()

    def addSuccess(self, test):
        self.record(test)

    def addFailure(self, test, err):
        super().addFailure(test, err)
        self.record(test, "failure", self.failures[-1][1])

    def addError(self, test, err):
        super().addError(test, err)
        self.record(test, "error", self.errors[-1][1])

    def addSubTest(self, test, subtest, err):
        if err:
            self.addFailure(subtest, err)

    def addSkip(self, test, reason):
        self.record(test, "skipped")


def main():
    print(f"Linux {os.uname().release}, up after {time.monotonic():.0f} s")
    result = Result()
    unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:]).run(result)
    with open(REPORT_PORT, "wb", buffering=0) as port:
        port.write(ElementTree.tostring(result.suite))
        termios.tcdrain(port)
    termios.tcdrain(sys.stdout)


if __name__ == "__main__":
    main()
