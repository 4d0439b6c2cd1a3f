"""Generation of report.html and its figures."""
