#!/usr/bin/env bash
# Runs one tilemark in each Slurm task, on the GPUs that the task was given, into a shared folder.
#
#   sbatch SLURM_OPTIONS tilemark.sbatch FOLDER [COMMAND...]       (default: bench quick)
#
#   every GPU of 16 nodes:  --nodes=16 --ntasks-per-node=8 --gpus-per-task=1
#   one task for each node: --nodes=16 --ntasks-per-node=1 --gpus-per-node=8
#   any 64 GPUs, in turn:   --array=1-64 --gpus=1
#
# A task with no GPU measures its CPU. TILEMARK names the program.
# Afterwards: tilemark report FOLDER
#
#SBATCH --job-name=tilemark
#SBATCH --time=1:00:00
set -euo pipefail

if (($# == 0)) || [[ -z ${SLURM_JOB_ID:-} ]]; then
  echo "usage: sbatch SLURM_OPTIONS tilemark.sbatch FOLDER [COMMAND...]" >&2
  exit 2
fi
folder=$1
shift
(($#)) || set -- bench quick
[[ " $* " == *" --device"* ]] || set -- "$@" --device allocated
launch=(srun --kill-on-bad-exit=0 ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"})
program=${TILEMARK:-tilemark}
# These save no results.
[[ $1 == selftest || $1 == tune ]] && exec "${launch[@]}" --label "$program" "$@"

# Each element of an array has a job id of its own, so the folders cannot clash. The task expands
# its own number.
# shellcheck disable=SC2016
exec "${launch[@]}" bash -c 'exec "${@:2}" --out "$1/$SLURM_JOB_ID-$SLURM_PROCID"' tilemark "$folder" "$program" "$@"
