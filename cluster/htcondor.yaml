# HTCondor, on nodes that share a file system with this machine.
# Copy this, edit it, and run `difsim run STUDY --cluster FILE`. The keys are dask-jobqueue's.
jobqueue:
  htcondor:
    name: difsim
    cores: 1                          # of one job; each core gets a worker
    memory: 2GB                       # of one job
    disk: 100MB
    job-extra-directives:
      should_transfer_files: "NO"
      transfer_executable: "False"
      # accounting_group: my-group
    # interface: ib0                  # the network that joins this machine to the nodes
    # shared-temp-directory: "~"      # for the TLS keys, if the nodes cannot see the store
    # job-script-prologue: ["module load python"]
