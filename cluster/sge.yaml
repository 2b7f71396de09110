# Grid Engine.
# Copy this, edit it, and run `difsim run STUDY --cluster FILE`. The keys are dask-jobqueue's.
jobqueue:
  sge:
    name: difsim
    cores: 1                          # of one job; each core gets a worker
    memory: 2GB                       # of one job
    walltime: "01:00:00"
    # Grid Engine is told neither cores nor memory. Sites name these requests differently:
    # resource-spec: m_mem_free=2G
    # job-extra-directives: ["-pe smp 8"]     # needed with cores: 8
    # queue: all.q
    # project: my-project
    # interface: ib0                  # the network that joins this machine to the nodes
    # shared-temp-directory: "~"      # for the TLS keys, if the nodes cannot see the store
    # job-script-prologue: ["module load python"]
