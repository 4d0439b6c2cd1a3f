# For Grid Engine. Add your queue and account to the submit command: see docs/cluster.md.
executor: cluster-generic
# Unless a site makes memory a consumable, only slots are reserved. So a job takes a slot for each 4000 MB: put your
# nodes' memory per core there. A consumable is multiplied by the slots, so the request is for one slot's share.
cluster-generic-submit-cmd: >-
  slots=$(( ({resources.mem_mb} - 1) / 4000 + 1 )); slots=$(( slots > {threads} ? slots : {threads} ));
  qsub -terse -V -cwd -S /bin/sh -j y -o .snakemake/log/ -pe smp $slots
  -l h_rt=0:{resources.runtime}:0,mem_free=$(( ({resources.mem_mb} - 1) / slots + 1 ))M
# A job in the error state would wait forever, so it is deleted. If a job has left the queue, its outputs are checked.
cluster-generic-status-cmd: >-
  sh -c 'case $(qstat -j "$0" 2>&1) in
  *"error reason"*) qdel "$0" >&2; echo failed;; *"do not exist"*) echo success;; *) echo running;; esac'
cluster-generic-cancel-cmd: qdel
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
