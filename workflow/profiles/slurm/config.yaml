# Each rule sets its own memory and time. docs/cluster.md explains how to adapt this to a cluster.
executor: slurm
jobs: 100
# The maximum number of cores in one allocation.
cores: 4
latency-wait: 60
rerun-incomplete: true
keep-going: true
# A job that is killed is submitted again, with twice the memory and time.
retries: 1
# This works with or without an accounting database.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10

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

# default-resources:
#   slurm_account: my_account
#   slurm_partition: my_partition
