# For LSF. Add your queue and account to the submit command: see docs/cluster.md.
executor: cluster-generic
# `rusage` reserves memory, and `-M` is the limit, which would otherwise be the queue's default on every attempt.
cluster-generic-submit-cmd: >-
  sh -c 'bsub "$@" | sed -n "s/^Job <\([0-9]*\)>.*/\1/p" | grep .' bsub -o .snakemake/log/%J.txt
  -n {threads} -W {resources.runtime} -M {resources.mem_mb}MB -R "span[hosts=1] rusage[mem={resources.mem_mb}MB]"
# For a job that LSF no longer lists, Snakemake checks the outputs.
cluster-generic-status-cmd: >-
  sh -c 'case $(bjobs -noheader -o stat "$0" 2>&1) in
  EXIT*) echo failed;; DONE*|*"is not found"*) echo success;; *) echo running;; esac'
cluster-generic-cancel-cmd: bkill
jobs: 100
# The maximum number of cores in one allocation.
cores: 4
latency-wait: 60
rerun-incomplete: true
keep-going: true
# A job that is killed is submitted again, with twice the memory and time.
retries: 1

# Short jobs share an allocation, so that queueing does not take longer than the jobs. The track rules assign `tracks`.
groups:
  - coa=centres
  - behaviour_features=features
  - space_use_behaviour=behaviour_maps
group-components:
  - tracks=16
  - centres=16
  - features=16
  - behaviour_maps=16
