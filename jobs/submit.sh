#!/usr/bin/env bash
# Run a job file, and try again after a failure that may pass, such as a lost cluster.
# A job with `state` then resumes where it was.
#
#   jobs/submit.sh configs/cluster.yaml --scheduler tcp://HOST:8786
#
# MSPP is the program to run, MSPP_TRIES the number of tries, MSPP_PAUSE the seconds between them.
set -u

if (($# == 0)); then
    echo "Usage: $0 JOB.yaml [OPTIONS of mspp run]" >&2
    exit 2
fi

day=$(date +%F) # A try after midnight still writes to the same place.
trap 'kill $(jobs -p) 2>/dev/null; wait; exit 143' TERM
trap 'kill $(jobs -p) 2>/dev/null; wait; exit 130' INT

for ((try = 1; ; try++)); do
    "${MSPP:-mspp}" run --date "$day" "$@" &
    wait $!
    code=$?
    # 1 is a failure, and 137 a kill, as by the kernel when memory runs out.
    if ((code != 1 && code != 137 || try >= ${MSPP_TRIES:-3})); then
        exit $code
    fi
    echo "Try $try ended with code $code. Trying again in ${MSPP_PAUSE:-60} s." >&2
    sleep "${MSPP_PAUSE:-60}" &
    wait $!
done
