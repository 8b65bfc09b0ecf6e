#!/usr/bin/env bash
# usage: ./run.sh [options] AUDIO TABLE
# Trains speaker verification on a directory of calls, with or without a recogniser, and writes data/
# and exp/ in the working directory. README.md describes TABLE.
#   ./run.sh /corpora/calls calls.csv
#   ./run.sh --asr $swbd/exp/tri4 --graph $swbd/exp/tri4/graph --lang $swbd/data/lang \
#     --mfcc-config $swbd/conf/mfcc.conf /corpora/calls calls.csv

stage=0
nj=4
system=        # see `kaldiplug systems`; if empty, the calibrated default
eval_share=0.3 # of the people with two sessions, if TABLE has no set column
party=auto     # for rows of TABLE with no party: first, second, only or auto
asr=           # a GMM recogniser's experiment directory; the next three go with it
graph=
lang=
mfcc_config=
decode_opts=   # such as "--beam 10"
arguments=2
recipe=$(dirname "$0")
if [ ! -f path.sh ]; then . "$recipe/path.sh"; fi
. "$recipe/spk/common.sh"
if [ -f cmd.sh ]; then . ./cmd.sh; else . "$recipe/cmd.sh"; fi
check_asr_options
exp=exp/$(basename "${system:-default}" .toml)
cut=${asr:+_cut}

if [ "$stage" -le 0 ]; then
  kaldiplug prepare-calls --eval-share "$eval_share" --party "$party" "$1" "$2" data
  kaldiplug make-trials data/eval data/trials
fi

if [ "$stage" -le 1 ] && [ -n "$asr" ]; then
  for set in background eval; do
    "$recipe/spk/decode_calls.sh" --cmd "$decode_cmd" --nj "$nj" --mfcc-config "$mfcc_config" \
      --decode-opts "$decode_opts" "data/$set" "$graph" "$asr" "data/$set$cut" exp/asr
  done
fi

if [ "$stage" -le 2 ]; then
  "$recipe/spk/verify.sh" --cmd "$train_cmd" --nj "$nj" --system "$system" \
    ${asr:+--asr exp/asr --lang "$lang"} "data/background$cut" "data/eval$cut" data/trials "$exp"
  echo "$0: the trained system is in $exp"
fi
