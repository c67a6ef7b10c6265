from collections import Counter

from tests.support.drafts import checked_passes  # noqa: F401 - a fixture


def pytest_terminal_summary(terminalreporter):
    """The sweep's counts, which docs/maintainers/function-sweep.md gives."""
    properties = (dict(report.user_properties) for report in terminalreporter.stats.get("passed", ()))
    counts = Counter(each["refused"] for each in properties if "refused" in each)
    if counts:
        terminalreporter.write_line(f"Function sweep: {counts[False]} right, {counts[True]} refused by name")
