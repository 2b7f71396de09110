# SLURM.
# Copy this, edit it, and run `difsim run STUDY --cluster FILE`. The keys are dask-jobqueue's.
jobqueue:
  slurm:
    name: difsim
    cores: 1                          # of one job; each core gets a worker
    memory: 2GB                       # of one job
    walltime: "01:00:00"
    # queue: short                    # the partition
    # account: my-project
    # job-extra-directives: ["--qos=normal"]
    # interface: ib0                  # the network that joins this machine to the nodes
    # shared-temp-directory: "~"      # for the TLS keys, if the nodes cannot see the store
    # job-script-prologue: ["module load python"]
