#!/usr/bin/env bash
# Submits a build to a running Ray cluster as a job, which goes on after you disconnect.
#
#   pipelines/ray_job.sh http://HEAD:8265 s3://BUCKET/PREFIX [options of tegva build]
#
# This machine needs the cluster's token, in ~/.ray/auth_token or RAY_AUTH_TOKEN: `ray get-auth-token` on the head.
# This machine and every node need Ray's job server, which `pip install ".[ray]"` brings as ray[default]. The nodes need
# the same release of tegva, and the head needs the AWS variables or a role. Do not put keys in the job: Ray shows its
# settings on the dashboard. The files of pipelines/recipes travel with the job, so name one as --recipe large.toml.
# After any failure, submit it again: only what is missing is done.
set -euo pipefail

# A job's working folder is temporary, so a relative OUT would be lost with it.
if [[ $# -lt 2 || ! $2 =~ ^(s3://|/) ]]; then
    echo "usage: $0 http://HEAD:8265 s3://BUCKET/PREFIX|/FOLDER/ON/THE/HEAD [options of tegva build]" >&2
    exit 2
fi

exec ray job submit --address "$1" --working-dir "$(dirname "$0")/recipes" -- tegva build "${@:2}" --ray auto
