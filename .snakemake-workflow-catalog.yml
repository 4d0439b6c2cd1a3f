usage:
  mandatory-flags:
    desc: >-
      Install the finpath package beside Snakemake first, with `pip install .` in a clone.
      Without --configfile, the workflow runs a simulated demo.
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
