#!/usr/bin/env bash
# usage: spk/score.sh [options] TRIALS MODELS TEST_VECTORS BACKEND OUT
# Scores the trials, and measures the scores if the trials have labels.
# Writes OUT/scores, and then OUT/results.
#   spk/score.sh data/dev/trials exp/spk/models exp/spk/vectors_dev exp/spk/backend exp/spk/scores

cmd=run.pl
num_threads=1
both_ways=true      # enrol each test too, and average the forward and backward scores
allow_overlap=false # accept people who are in the background too
arguments=5
. "$(dirname "$0")/common.sh"
trials=$1 models=$2 tests=$3 backend=$4 dir=$5
require_shell_safe "$@"
require_same_origin "$tests" "$backend"
require "$trials" "$models/origin"
[ "$(cat "$backend"/{origin,backend.npz} | cksum)" = "$(< "$models/origin")" ] ||
  die "$models was enrolled with another back end than $backend; enrol again"
$allow_overlap || require_no_overlap "$tests" "$backend"
rm -f "$dir"/{scores,results}

options=(--jobs "$num_threads" --frames "$models/frames" --frames "$tests/frames")
if [ -f "$models/spk2side" ]; then options+=(--spk2utt "$models/spk2side"); fi
if $both_ways; then
  options+=(--fb --impostors "scp:$backend/impostors.scp" $(get_gender_options "$tests" "$backend"))
  options+=($(! $allow_overlap || echo --allow-overlap))
fi
submit "$dir/log/score.log" kaldiplug score "${options[@]}" "$models/models.npz" \
  "ark:kaldiplug apply-backend $backend/backend.npz scp:$tests/vectors.scp ark:- |" \
  "$trials" "$dir/scores"

echo "$0: wrote $dir/scores"
if kaldiplug evaluate "$trials" "$dir/scores" > "$dir/results" 2> "$dir/log/evaluate.log"; then
  cat "$dir/results"
else
  rm "$dir/results"
  echo "$0: not measured: $(tail -n 1 "$dir/log/evaluate.log")"
fi
