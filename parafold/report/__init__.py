"""summary.csv, report.html and plots, from the finished predictions of an output folder."""
