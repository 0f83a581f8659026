#!/usr/bin/env bash
# Submits a Slurm array in which each task simulates one shard, and a job that assembles once the array has ended.
#
#   pipelines/slurm_array.sh SHARDS OUT [options of tegva build]
#
# OUT is on a file system that every node sees, or an s3:// address. Run it with tegva on PATH. After any failure, run
# it again: only what is missing is done. Set the partition and account below, or in SBATCH_PARTITION and SBATCH_ACCOUNT.
#
#SBATCH --job-name=tegva
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail

if [[ ${1:-} == --as-job ]]; then
    shards=$2
    shift 2
    exec tegva build "$@" --workers "$SLURM_CPUS_PER_TASK" ${SLURM_ARRAY_TASK_ID:+--shard "$SLURM_ARRAY_TASK_ID/$shards"}
fi

if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SHARDS OUT [options of tegva build]" >&2
    exit 2
fi

# Bad options fail here rather than in the queue.
tegva build "${@:2}" --dry-run

array=$(sbatch --parsable --array="0-$(($1 - 1))" "$0" --as-job "$@")
# "afterany", because the last job also simulates whatever a failed task left.
sbatch --dependency="afterany:${array%%;*}" "$0" --as-job "$@"
