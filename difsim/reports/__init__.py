"""One self-contained HTML file for a study's results, or for a real test's analysis."""

from difsim.reports.writing import check_path, report

__all__ = ["check_path", "report"]
