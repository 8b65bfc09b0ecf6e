#!/usr/bin/env bash
# Forced alignment of a data directory's transcripts, with Kaldi's programs alone.
# Run it inside the prepared corpus directory. The alignments appear under their name only when whole.
set -euo pipefail
export LC_ALL=C OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 # idle BLAS threads double the cost

if [ $# -ne 4 ]; then
  echo "usage: $0 DATA LANG EXPERIMENT OUT, as in: $0 data/dev data/lang exp/tri3b ali_dev" >&2
  exit 2
fi
data=$1 lang=$2 exp=$3 out=$4
model=$exp/final.alimdl # after SAT, only this one fits unadapted features
[ -f "$model" ] || model=$exp/final.mdl
read -ra cmvn_opts <<< "$(cat "$exp/cmvn_opts")"
read -ra splice_opts <<< "$(cat "$exp/splice_opts")"

word_ids() {
  awk -v oov="$(cat "$lang/oov.int")" '
    NR == FNR { id[$1] = $2; next }
    { for (n = 2; n <= NF; n++) $n = $n in id ? id[$n] : oov; print }' "$lang/words.txt" "$data/text"
}

features() {
  apply-cmvn "${cmvn_opts[@]}" --utt2spk="ark:$data/utt2spk" "scp:$data/cmvn.scp" \
    "scp:$data/feats.scp" ark:- |
    splice-feats "${splice_opts[@]}" ark:- ark:- |
    transform-feats "$exp/final.mat" ark:- ark:-
}

mkdir -p "$out"
exec 2> "$out/align.log"
word_ids |
  compile-train-graphs --read-disambig-syms="$lang/phones/disambig.int" \
    "$exp/tree" "$model" "$lang/L.fst" ark:- ark:- |
  gmm-align-compiled --transition-scale=1.0 --acoustic-scale=0.1 --self-loop-scale=0.1 \
    --beam=10 --retry-beam=40 "$model" ark:- ark,s,cs:<(features) ark:- |
  gzip > "$out/partial.gz"
mv "$out/partial.gz" "$out/ali.1.gz"
