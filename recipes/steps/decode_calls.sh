#!/usr/bin/env bash
# usage: spk/decode_calls.sh [options] DATA GRAPH EXP NEW_DATA OUT
# Cuts whole calls into utterances, computes their MFCCs, and decodes them with the GMM recogniser
# in EXP. Data that is already cut keeps its segments. EXP is only read: OUT gets links to its model,
# and OUT/decode_NAME, where NAME is NEW_DATA's, gets the lattices. Needs Kaldi's steps/ and utils/.
#   spk/decode_calls.sh data/eval $swbd/exp/tri4/graph $swbd/exp/tri4 data/eval_cut exp/asr

cmd=run.pl
nj=4
stage=0
mfcc_config=conf/mfcc.conf # the one that the recogniser was trained with
channel=                   # of stereo audio, where segments names none: 0 or A, 1 or B
decode_opts=               # more options for steps/decode_fmllr.sh or steps/decode.sh
arguments=5
. "$(dirname "$0")/common.sh"
data=$1 graph=$2 exp=$3 new=${4%/} dir=$5
require_shell_safe "$@" "$mfcc_config"
require "$data/wav.scp" "$graph/HCLG.fst" "$exp/final.mdl" "$mfcc_config" steps utils
[ ! "$data" -ef "$new" ] && [ ! "$exp" -ef "$dir" ] || die "NEW_DATA and OUT must be new directories"
decode=$dir/decode_${new##*/}

if [ "$stage" -le 0 ]; then
  claim_directory "$new"
  rate=$(sed -n 's/^ *--sample-frequency=\([0-9]*\).*/\1/p' "$mfcc_config" | tail -n 1)
  split=$decode/cut
  submit "$decode/log/split.log" kaldiplug split-data "$data" "$nj" "$split"
  jobs=$(< "$split/num_jobs")
  submit JOB=1:"$jobs" "$decode/log/segment.JOB.log" \
    kaldiplug segment --rate "${rate:-16000}" ${channel:+--channel "$channel"} \
    "$split/JOB" "$split/JOB/out"
  grep -h '^No speech' "$decode"/log/segment.*.log >&2 || true
  rm -f "$new"/{feats.scp,cmvn.scp,utt2dur,utt2num_frames,spk2gender}
  for table in "$split"/1/out/*; do
    for job in $(seq "$jobs"); do cat "$split/$job/out/${table##*/}"; done |
      sort -u > "$new/${table##*/}"
  done
  rm -r "$split"
fi

sides=$(wc -l < "$new/spk2utt")
nj=$((nj < sides ? nj : sides))
if [ "$stage" -le 1 ]; then
  steps/make_mfcc.sh --cmd "$cmd" --nj "$nj" --mfcc-config "$mfcc_config" "$new"
  steps/compute_cmvn_stats.sh "$new"
fi

if [ "$stage" -le 2 ]; then
  for name in final.{mdl,alimdl,mat,occs} tree phones.txt {cmvn,splice,delta}_opts; do
    if [ -f "$exp/$name" ]; then
      [ "$exp/$name" -ef "$dir/$name" ] || ln -sf "$(cd "$exp" && pwd)/$name" "$dir"
    else
      rm -f "$dir/$name"
    fi
  done
  script=steps/decode.sh
  if [ -f "$exp/final.alimdl" ]; then script=steps/decode_fmllr.sh; fi
  # shellcheck disable=SC2086
  $script --cmd "$cmd" --nj "$nj" --skip-scoring true $decode_opts "$graph" "$new" "$decode"
fi
