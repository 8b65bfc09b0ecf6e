#!/usr/bin/env bash
# usage: spk/verify.sh [options] BACKGROUND EVAL TRIALS OUT
# The whole of `kaldiplug run`, for any system, with the passes over the speech spread over jobs.
# Writes OUT/scores, OUT/report.html and OUT/system.npz. A rerun redoes only what is missing.
#   spk/verify.sh --asr exp/tri --lang data/lang data/background data/dev data/dev/trials exp/spk

cmd=run.pl  # if empty, one process with --nj threads
nj=4
num_threads=1
system=     # see `kaldiplug systems`
asr=        # the recogniser's experiment directory
lang=       # its lang directory
test=       # the data of the trials' second keys, if that is not EVAL
cache=      # a directory of stages to share among runs, in place of OUT/cache
brief_pass= # seconds; a shorter pass is not worth submitting (5)
run_opts=   # more options for `kaldiplug run`, such as "--set nap_rank=30"
arguments=4
. "$(dirname "$0")/common.sh"
dir=$4
read -r -a extra_options <<< "$run_opts"
run=(
  kaldiplug run --background "$1" --enroll "$2" --test "${test:-$2}" --trials "$3"
  ${system:+--system "$system"} ${asr:+--asr "$asr"} ${lang:+--lang "$lang"}
  ${cache:+--cache "$cache"} ${extra_options[@]+"${extra_options[@]}"} "$dir"
)
if [ -z "$cmd" ]; then exec "${run[@]}" --jobs "$nj"; fi
require_shell_safe "${run[@]}"
run+=(--jobs "$num_threads" ${brief_pass:+--brief-pass "$brief_pass"})

mkdir -p "$dir"
exec 9< "$dir"
flock -n 9 || { echo "$0: waiting for another run into $dir"; flock 9; }
rm -f "$dir/next_pass"
echo "$nj" > "$dir/num_jobs"
requested_pass=
for ((round = 1; ; round++)); do
  log=$dir/log/update.$round.log
  submit "$log" "${run[@]}" --share "0/$nj"
  [ -f "$dir/next_pass" ] || break
  [ "$(< "$dir/next_pass")" != "$requested_pass" ] ||
    die "the jobs' results did not arrive; do all machines see $dir?"
  requested_pass=$(< "$dir/next_pass")
  echo "$0: pass $round: ${requested_pass% *}"
  submit JOB=1:"$nj" "$dir/log/${requested_pass% *}.$round.JOB.log" "${run[@]}" --share "JOB/$nj"
done
grep -v '^#' "$log"
