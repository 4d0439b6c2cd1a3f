import re
import sys


include: "workflow/Snakefile"


rule all:
    default_target: True
    input:
        rules.finpath.input,


# Each of the papers' case studies loads the workflow again, so include them only if a target refers to the paper.
if any(re.search(r"(^|/)paper($|[/_])", argument) for argument in sys.argv[1:]):

    include: "workflow/rules/paper.smk"
