"""Quality checks of each animal's results. docs/report.md lists their thresholds."""
