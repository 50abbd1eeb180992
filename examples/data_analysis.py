"""Analyses a CSV file in a sandbox with no network, and saves the chart that comes back."""

import argparse
import base64
import sys
from pathlib import Path

from e2b_code_interpreter import Execution, Sandbox

SALES = """\
month,region,sold
1,north,120
1,south,80
2,north,150
2,south,95
3,north,90
3,south,210
"""


def run(sandbox: Sandbox, code: str) -> Execution:
    execution = sandbox.run_code(code)
    if execution.error:
        sys.exit(execution.error.traceback)
    return execution


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, nargs="?", default=Path("sales.png"), help="where to save it")
    chart: Path = parser.parse_args().chart

    with Sandbox.create() as sandbox:
        sandbox.files.write("sales.csv", SALES)
        # Variables stay between cells, as in a notebook.
        run(sandbox, "import pandas; sales = pandas.read_csv('sales.csv')")
        print(run(sandbox, "sales.groupby('region').sold.sum()").text)
        plotted = run(sandbox, "sales.pivot(index='month', columns='region', values='sold').plot.bar();")

    chart.write_bytes(base64.b64decode(plotted.results[0].png))
    print(f"The chart is in {chart}")


if __name__ == "__main__":
    main()
