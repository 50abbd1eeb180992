"""The example that needs the code interpreter. It is apart so that the others need not wait for its build."""

from test_examples import run


def test_the_data_analysis_gives_totals_and_a_chart(recipe_server, tmp_path):
    printed = run(recipe_server, "data_analysis.py", tmp_path / "chart.png").split()
    assert printed[1:5] == ["north", "360", "south", "385"]
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
