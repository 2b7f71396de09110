# LSF.
# Copy this, edit it, and run `difsim run STUDY --cluster FILE`. The keys are dask-jobqueue's.
jobqueue:
  lsf:
    name: difsim
    cores: 1                          # of one job; each core gets a worker
    memory: 2GB                       # of one job
    walltime: "01:00"                 # hours and minutes
    # queue: normal
    # project: my-project
    # lsf-units: mb                   # LSF_UNIT_FOR_LIMITS, if lsf.conf cannot be read
    # interface: ib0                  # the network that joins this machine to the nodes
    # shared-temp-directory: "~"      # for the TLS keys, if the nodes cannot see the store
    # job-script-prologue: ["module load python"]
