#!/usr/bin/env bash
# usage: ./run.sh [options] EGS
# Speaker verification with the tri3b model of Kaldi's mini_librispeech or librispeech recipe.
# EGS is that recipe's s5 directory, in which missing decodes are made.
#   ./run.sh $KALDI_ROOT/egs/mini_librispeech/s5
#   ./run.sh --background train_clean_100 --evaluation test_clean $KALDI_ROOT/egs/librispeech/s5

stage=0
nj=4
systems="mllr-2t mllr-2t-kl"
background=train_clean_5
evaluation=dev_clean_2
model=exp/tri3b
lm=tgsmall     # names the graph and the decode directories
lang=data/lang
side_utts=5    # chapters are cut into sides of this many utterances
arguments=1
. spk/common.sh
. ./cmd.sh
require "$1/$model/final.mdl" "$1/$lang" "$1"/data/{"$background","$evaluation"}/feats.scp
egs=$(cd "$1" && pwd) steps=$PWD/spk
decode=$model/decode_$lm

if [ "$stage" -le 0 ]; then (
  cd "$egs"
  is_decoded() { [ -f "${decode}_$1/lat.1.gz" ]; }
  jobs() { awk -v most="$nj" 'END { print NR < most ? NR : most }' "data/$1/spk2utt"; }
  if ! is_decoded "$evaluation"; then
    require "$model/graph_$lm/HCLG.fst"
    steps/decode_fmllr.sh --cmd "${decode_cmd:-run.pl}" --nj "$(jobs "$evaluation")" \
      --skip-scoring true "$model/graph_$lm" "data/$evaluation" "${decode}_$evaluation"
  fi
  is_decoded "$background" ||
    "$steps/decode_background.sh" --cmd "${decode_cmd:-run.pl}" --nj "$(jobs "$background")" \
      "data/$background" "${decode}_$evaluation" "${decode}_$background"
) fi

if [ "$stage" -le 1 ]; then
  for set in "$background" "$evaluation"; do
    local/make_sides.sh --side-utts "$side_utts" "$egs" "$set" "data/$set"
  done
  kaldiplug make-trials "data/$evaluation" "data/$evaluation/trials"
fi

if [ "$stage" -le 2 ]; then
  for system in $systems; do
    spk/verify.sh --cmd "$train_cmd" --nj "$nj" --system "$system" --cache exp/cache \
      --asr "$egs/$model" --lang "$egs/$lang" --run-opts \
      "--background-lattices $egs/${decode}_$background --eval-lattices $egs/${decode}_$evaluation" \
      "data/$background" "data/$evaluation" "data/$evaluation/trials" "exp/${system##*/}"
  done
fi

printf '%-24s %8s %8s\n' System 'EER %' minDCF | tee exp/results
for system in $systems; do
  kaldiplug evaluate "data/$evaluation/trials" "exp/${system##*/}/scores" 2> exp/evaluate.log |
    awk -v name="$system" '/^EER/ { eer = $3 } /^minDCF/ { printf "%-24s %8s %8s\n", name, eer, $2 }'
done | tee -a exp/results
