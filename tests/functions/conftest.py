from collections import Counter


def pytest_terminal_summary(terminalreporter):
    """The sweep's counts, which docs/functions.md gives."""
    properties = (dict(report.user_properties) for report in terminalreporter.stats.get("passed", ()))
    counts = Counter(each["refused"] for each in properties if "refused" in each)
    if counts:
        terminalreporter.write_line(f"Function sweep: {counts[False]} right, {counts[True]} refused by name")
