#!/usr/bin/env bash
# usage: run.sh [options] CORPUS
# A benchmark on the Harper Valley telephone calls. CORPUS is a clone of that dataset's repository.
# Writes calls.csv, data/ and exp/ under --output-dir. README.md has the protocol and the credit.
#   recipes/harper_valley/run.sh /corpora/gridspace-stanford-harper-valley

stage=0
nj=4
output_dir=exp/harper_valley
system=          # see `kaldiplug systems`; if empty, the calibrated default
max_sides=10     # of one speaker on one day
min_speech=6     # seconds of transcribed speech that a side needs
arguments=1
recipe=$(cd "$(dirname "$0")" && pwd)
. "$recipe/../steps/common.sh"
require "$1"/data/{audio,metadata,transcript}
corpus=$(cd "$1" && pwd)
if [ -f "$system" ]; then system=$(realpath "$system"); fi
claim_directory "$output_dir"
cd "$output_dir"

if [ "$stage" -le 0 ]; then
  python "$recipe/local/make_call_table.py" --max-sides "$max_sides" --min-speech "$min_speech" \
    "$corpus" calls.csv
fi
"$recipe/../telephone/run.sh" --stage "$stage" --nj "$nj" --system "$system" \
  "$corpus/data/audio" calls.csv
