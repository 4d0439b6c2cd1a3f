# The default options of `snakemake` in this checkout. With them, the same command resumes a killed run.
rerun-incomplete: true
keep-going: true
# Most jobs use one core, so the ILP scheduler has nothing to optimise.
scheduler: greedy
