#!/usr/bin/env bash
# Runs the driver as a batch job, for sites that end long processes on their login nodes:
#
#     sbatch driver.sbatch craig2017 --replications 50000 --cluster slurm
#
# The driver submits the workers' jobs. If its time runs out, submit the same line to resume.
#SBATCH --job-name=difsim-driver
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --time=12:00:00
#SBATCH --output=difsim-driver-%j.log
# A minute's notice, to store what is finished and to cancel the workers' jobs.
#SBATCH --signal=B:TERM@60

# Activate difsim's environment here, unless it was active when you ran sbatch.
exec difsim run "$@"
