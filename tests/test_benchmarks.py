"""The benchmarks' own pages."""

from benchmarks.results import with_section

HEADER = "| Work | Time |\n|---|---|"


def test_a_rerun_replaces_only_its_own_rows():
    page = with_section("# Speed\n", "sha", HEADER, ["| a | 1 |", "| b | 2 |"], True)
    page = with_section(page, "cnn", HEADER, ["| a | 3 |", "| b | 4 |"], True)
    page = with_section(page, "sha", HEADER, ["| c | 5 |", "| a | 6 |"], False)
    page = with_section(page, "cnn", HEADER, ["| b | 7 |"], True)
    assert page == (
        f"# Speed\n\n## cnn\n\n{HEADER}\n| b | 7 |\n\n"
        f"## sha\n\n{HEADER}\n| a | 6 |\n| b | 2 |\n| c | 5 |\n"
    )
