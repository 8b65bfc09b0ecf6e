#!/usr/bin/env bash
# Word error rates with Kaldi's transforms and with kaldiplug's.
# usage: run.sh CORPUS OUT [SIDES]
# CORPUS has data/{background,dev,lang} and a SAT model in exp/tri3b. Kaldi must be on PATH.
# A rerun skips the stages that are done.
set -euo pipefail
export LC_ALL=C OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
[ $# -ge 2 ] || { sed -n '2,5s/^# //p' "$0" >&2; exit 2; }

here=$(cd "$(dirname "$0")" && pwd)
corpus=$(cd "$1" && pwd)
sides=${3:-32}
mkdir -p "$2" && cd "$2"
ln -sfn "$corpus/data" data
ln -sfn "$corpus/exp/tri3b" tri3b

lang=data/lang
model=tri3b/final.mdl
scale=--acoustic-scale=0.083333
silence=$(cat $lang/phones/silence.csl)

# Sides evenly spaced through dev.
features() {
  awk -v n="$sides" -v all="$(wc -l <data/dev/spk2utt)" \
    'int(NR * n / all) > int((NR - 1) * n / all)' data/dev/spk2utt >spk2utt
  awk '{ for (i = 2; i <= NF; i++) print $i, $1 }' spk2utt >utt2spk
  cut -d' ' -f1 utt2spk | join - data/dev/text >text
  (cd "$corpus" && kaldiplug features --asr exp/tri3b data/dev ark:-) |
    subset-feats --include=utt2spk ark:- ark:feats.ark
}

graph() {
  python "$here/bigram.py" data/background/text $lang/words.txt |
    arpa2fst --disambig-symbol='#0' --read-symbol-table=$lang/words.txt - G.fst
  fsttablecompose $lang/L_disambig.fst G.fst | fstdeterminizestar --use-log=true |
    fstminimizeencoded | fstpushspecial |
    fstcomposecontext --read-disambig-syms=$lang/phones/disambig.int ilabels |
    fstarcsort --sort_type=ilabel >CLG.fst
  make-h-transducer --disambig-syms-out=disambig.int ilabels tri3b/tree $model |
    fsttablecompose - CLG.fst | fstdeterminizestar --use-log=true | fstrmsymbols disambig.int |
    fstrmepslocal | fstminimizeencoded |
    add-self-loops --self-loop-scale=0.1 --reorder=true $model >HCLG.fst
}

adapted() { echo "ark,s,cs:transform-feats --utt2spk=ark:utt2spk ark:$1.trans ark:feats.ark ark:- |"; }

best_words() { lattice-best-path $scale ark:- "ark,t:$1.words"; }
rescore() { gmm-rescore-lattice $model ark:unadapted.lat "$(adapted "$1")" ark:-; }

posteriors() {
  lattice-to-post $scale "ark:$1.lat" ark:- | weight-silence-post 0.01 "$silence" $model ark:- ark:-
}

# adapt LATTICES NAME OPTION...
adapt() {
  kaldiplug adapt --lang $lang --spk2utt spk2utt --lattices "ark:$1.lat" "${@:3}" \
    $model ark:feats.ark "ark:$2.trans"
}

unadapted() {
  gmm-latgen-faster $scale --beam=11 --max-active=1200 --lattice-beam=5 --allow-partial=true \
    tri3b/final.alimdl HCLG.fst ark:feats.ark ark:unadapted.lat
  best_words unadapted <unadapted.lat
}

# The passes of steps/decode_fmllr.sh, with a rescoring in place of its second decode.
kaldi_fmllr() {
  posteriors unadapted | gmm-post-to-gpost tri3b/final.alimdl ark:feats.ark ark:- ark:- |
    gmm-est-fmllr-gpost --spk2utt=ark:spk2utt $model ark:feats.ark ark,s,cs:- ark:kaldi1.trans
  rescore kaldi1 >kaldi.lat
  posteriors kaldi |
    gmm-est-fmllr --spk2utt=ark:spk2utt $model "$(adapted kaldi1)" ark,s,cs:- ark:- |
    compose-transforms --b-is-affine=true ark:- ark:kaldi1.trans ark:kaldi_fmllr.trans
  rescore kaldi_fmllr | best_words kaldi_fmllr
}

# Two passes on the first lattices make up for having no final.alimdl.
cmllr() {
  local options=(--method cmllr --silence-weight 0.01)
  adapt unadapted ours0 "${options[@]}"
  adapt unadapted ours1 "${options[@]}" --initial ark:ours0.trans
  rescore ours1 >ours.lat
  adapt ours cmllr "${options[@]}" --initial ark:ours1.trans
  rescore cmllr | best_words cmllr
}

# Kaldi cannot rescore with these, so its decoder gets each lattice as a graph, less acoustic costs.
cmllr_2t() {
  adapt ours cmllr_2t --method cmllr --classes 2t --initial ark:cmllr.trans --write-regtree regtree
  lattice-copy --write-compact=false ark:unadapted.lat ark,t:- | sed 's/,[^,]*$//' |
    gmm-latgen-faster-regtree-fmllr $scale --utt2spk=ark:utt2spk --lattice-beam=1 \
      $model regtree ark:- ark:feats.ark ark:cmllr_2t.trans ark:- | best_words cmllr_2t
}

cmllr_mllr_2t() {
  adapt ours mllr --method mllr --classes 2t --initial ark:cmllr.trans
  copy-feats "$(adapted cmllr)" ark,scp:adapted.ark,adapted.scp
  lattice-copy ark:unadapted.lat ark,scp:indexed.lat,lat.scp
  while read -r side utterances; do
    kaldiplug apply --method mllr --classes 2t --lang $lang --key "$side" ark:mllr.trans $model - |
      gmm-rescore-lattice - "scp:echo $utterances | tr ' ' '\n' | join - lat.scp |" \
        scp:adapted.scp ark:-
  done <spk2utt | best_words cmllr_mllr_2t
}

for stage in features graph unadapted kaldi_fmllr cmllr cmllr_2t cmllr_mllr_2t; do
  if [ ! -e $stage.done ]; then
    echo "$stage: see $PWD/$stage.log" >&2
    $stage 2>$stage.log
    touch $stage.done
  fi
  [ -e $stage.words ] || continue
  printf '%-14s' $stage
  awk 'NR == FNR { word[$2] = $1; next } { for (i = 2; i <= NF; i++) $i = word[$i]; print }' \
    $lang/words.txt $stage.words | compute-wer --text --mode=all ark:text ark:- 2>/dev/null |
    grep WER
done
