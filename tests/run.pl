#!/usr/bin/env bash
# Stands in for Kaldi's run.pl: [--option value]... [JOB=1:N] LOG COMMAND...
# The job whose log is $FAIL_LOG fails.
while [[ $1 == --* ]]; do shift 2; done
jobs=1 command= status=0 started=()
if [[ $1 == JOB=1:* ]]; then jobs=${1#JOB=1:}; shift; fi
log=$1; shift
mkdir -p "$(dirname "$log")"
for word; do [[ $word == *' '* ]] && command+="\"$word\" " || command+="$word "; done
for job in $(seq "$jobs"); do
  [ "${log/JOB/$job}" != "${FAIL_LOG:-}" ] && bash -c "${command//JOB/$job}" &> "${log/JOB/$job}" &
  started+=($!)
done
for process in "${started[@]}"; do wait "$process" || status=1; done
exit $status
