#!/usr/bin/env bash
# Builds the miniature experiment in WORK/experiment and packs it as WORK/experiment.tar.xz.
# Usage: make_experiment.sh WORK [STEP...]     (all steps unless some are named)
set -euo pipefail
export LC_ALL=C OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

here=$(cd "$(dirname "$0")" && pwd)
work=${1:?usage: make_experiment.sh WORK [STEP...]}
shift
mkdir -p "$work"/{experiment,scratch}
cd "$work/experiment"

tmp=../scratch
lang=data/lang
tri=exp/tri
chain=exp/chain
acoustic_scale=0.083333

# Feature pipes for a data directory. "train" is the background plus the extra voices.
normalised() { echo "ark:apply-cmvn --utt2spk=ark:data/$1/utt2spk scp:data/$1/cmvn.scp scp:data/$1/feats.scp ark:- |"; }
deltas() { echo "$(normalised "$1") add-deltas ark:- ark:- |"; }
spliced() { echo "$(normalised "$1") splice-feats $(cat $tri/splice_opts) ark:- ark:- |"; }
projected() { echo "$(spliced "$1") transform-feats $tri/final.mat ark:- ark:- |"; }

# compile_graphs DIR SET: the transcripts of SET as graphs for DIR's model.
compile_graphs() {
  awk 'NR == FNR { id[$1] = $2; next } { for (i = 2; i <= NF; i++) $i = id[$i]; print }' \
    $lang/words.txt "data/$2/text" |
    compile-train-graphs "$1/tree" "$1/final.mdl" $lang/L.fst ark:- ark:$tmp/graphs
}

# align DIR FEATURES WSPECIFIER
align() {
  gmm-align-compiled --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 \
    --beam=10 --retry-beam=60 "$1/final.mdl" ark:$tmp/graphs "$2" "$3"
}

# reestimate DIR FEATURES GAUSSIANS: one EM step on the current alignments.
reestimate() {
  gmm-acc-stats-ali "$1/final.mdl" "$2" ark:$tmp/ali $tmp/acc
  gmm-est --mix-up="$3" --write-occs="$1/final.occs" "$1/final.mdl" $tmp/acc "$1/final.mdl"
}

speech_posteriors() {
  ali-to-post ark:$tmp/ali ark:- |
    weight-silence-post 0 "$(cat $lang/phones/silence.csl)" "$1" ark:- ark:-
}

# grow_tree DIR LEAVES TOPOLOGY MODEL FEATURES ALIGNMENTS [CONTEXT_OPTION...]
grow_tree() {
  local dir=$1 leaves=$2 topo=$3 model=$4 features=$5 alignments=$6
  shift 6
  acc-tree-stats "$@" --ci-phones="$(cat $lang/phones/context_indep.csl)" \
    "$model" "$features" "$alignments" $tmp/tree.acc
  cluster-phones "$@" $tmp/tree.acc $lang/phones/sets.int $tmp/questions.int
  compile-questions "$@" "$topo" $tmp/questions.int $tmp/questions
  build-tree "$@" --max-leaves="$leaves" --cluster-thresh=0 \
    $tmp/tree.acc $lang/phones/roots.int $tmp/questions "$topo" "$dir/tree"
  gmm-init-model "$dir/tree" $tmp/tree.acc "$topo" "$dir/final.mdl"
  cp $lang/phones.txt "$dir"
  echo >"$dir/cmvn_opts"
}

# make_graph DIR SELF_LOOP_SCALE GRAPH [CONTEXT_OPTION...]
make_graph() {
  local dir=$1 loop_scale=$2 graph=$3
  shift 3
  fsttablecompose $lang/L.fst $lang/G.fst | fstdeterminizestar --use-log=true | fstminimizeencoded |
    fstcomposecontext "$@" --read-disambig-syms=$lang/phones/disambig.int $tmp/ilabels |
    fstarcsort --sort_type=ilabel >$tmp/CLG.fst
  make-h-transducer --disambig-syms-out=$tmp/disambig.int $tmp/ilabels "$dir/tree" "$dir/final.mdl" |
    fsttablecompose - $tmp/CLG.fst | fstdeterminizestar --use-log=true |
    fstrmsymbols $tmp/disambig.int | fstrmepslocal | fstminimizeencoded |
    add-self-loops --self-loop-scale="$loop_scale" --reorder=true "$dir/final.mdl" |
    fstconvert --fst_type=const >"$graph"
}

# split_in_two COPY_PROGRAM SET DIR NAME: standard input as DIR/NAME.{1,2}.gz, split between sides.
split_in_two() {
  mkdir -p "$3"
  "$1" ark:- ark,scp:$tmp/all.ark,$tmp/all.scp
  local sides job
  sides=$(wc -l <"data/$2/spk2utt")
  for job in 1 2; do
    awk -v job=$job -v half=$((sides / 2)) \
      'NR == FNR { for (i = 2; i <= NF; i++) jobs[$i] = 1 + (FNR > half); next } jobs[$1] == job' \
      "data/$2/spk2utt" $tmp/all.scp | "$1" scp:- ark:- | gzip -9n >"$3/$4.$job.gz"
  done
  echo 2 >"$3/num_jobs"
}

# write_wer SET DECODE_DIR
write_wer() {
  lattice-best-path --acoustic-scale=$acoustic_scale "ark:gunzip -c $2/lat.*.gz |" ark,t:- |
    awk 'NR == FNR { word[$2] = $1; next } { for (i = 2; i <= NF; i++) $i = word[$i]; print }' \
      $lang/words.txt - | compute-wer --text "ark:data/$1/text" ark:- >"$2/wer_12"
}

step_speech() {
  python3 -B "$here/make_speech.py" $tmp
}

step_lang() {
  python3 -B "$here/make_lang.py" $tmp
}

step_features() {
  mkdir -p conf mfcc data/train
  printf '%s\n' --sample-frequency=8000 --use-energy=false --dither=0 >conf/mfcc.conf
  for set in background dev extra; do
    awk '{ print $1, "sox", $2, "-t wav -e signed -b 16 - |" }' data/$set/wav.scp >$tmp/wav.scp
    extract-segments scp:$tmp/wav.scp data/$set/segments ark:- |
      compute-mfcc-feats --config=conf/mfcc.conf ark:- ark:- |
      copy-feats --compress=true ark:- ark,scp:mfcc/$set.ark,data/$set/feats.scp
    compute-cmvn-stats --spk2utt=ark:data/$set/spk2utt scp:data/$set/feats.scp \
      ark,scp:mfcc/$set.cmvn.ark,data/$set/cmvn.scp
  done
  for table in feats.scp cmvn.scp utt2spk text; do
    cat data/{background,extra}/$table >data/train/$table
  done
}

step_monophones() {
  local mono=$tmp/mono features=ark:$tmp/feats
  mkdir -p $mono
  copy-feats "$(deltas train)" $features
  gmm-init-mono --shared-phones=$lang/phones/sets.int --train-feats=$features \
    $lang/topo 39 $mono/final.mdl $mono/tree
  compile_graphs $mono train
  align-equal-compiled ark:$tmp/graphs $features ark:$tmp/ali
  for pass in {1..12}; do
    reestimate $mono $features $((100 + 20 * pass))
    align $mono $features ark:$tmp/ali
  done
  cp $tmp/ali $mono/ali
}

step_triphones() {
  local mono=$tmp/mono features=ark:$tmp/feats
  mkdir -p $tri
  echo --left-context=3 --right-context=3 >$tri/splice_opts
  cp $mono/ali $tmp/ali
  speech_posteriors $mono/final.mdl | acc-lda $mono/final.mdl "$(spliced train)" ark:- $tmp/acc
  est-lda --dim=20 $tri/final.mat $tmp/acc
  copy-feats "$(projected train)" $features
  grow_tree $tri 150 $lang/topo $mono/final.mdl $features ark:$mono/ali
  convert-ali $mono/final.mdl $tri/final.mdl $tri/tree ark:$mono/ali ark:$tmp/ali
  compile_graphs $tri train
  for pass in {1..16}; do
    if ((pass % 4 == 0)); then align $tri $features ark:$tmp/ali; fi
    if ((pass % 2 == 0 && pass <= 8)); then
      speech_posteriors $tri/final.mdl | gmm-acc-mllt $tri/final.mdl $features ark:- $tmp/acc
      est-mllt $tmp/mllt.mat $tmp/acc
      gmm-transform-means $tmp/mllt.mat $tri/final.mdl $tri/final.mdl
      compose-transforms $tmp/mllt.mat $tri/final.mat $tri/final.mat
      copy-feats "$(projected train)" $features
    fi
    reestimate $tri $features $((pass < 12 ? 200 + 50 * pass : 800))
  done
  cp $tmp/ali $tmp/tri.ali
}

step_decode_triphones() {
  mkdir -p $tri/graph
  make_graph $tri 0.1 $tri/graph/HCLG.fst
  cp $lang/words.txt $tri/graph
  for set in background dev; do
    gmm-latgen-faster --acoustic-scale=$acoustic_scale --beam=20 --lattice-beam=11 \
      $tri/final.mdl $tri/graph/HCLG.fst "$(projected $set)" ark:- |
      split_in_two lattice-copy $set $tri/decode_$set lat
    write_wer $set $tri/decode_$set
    compile_graphs $tri $set
    align $tri "$(projected $set)" ark:- | split_in_two copy-int-vector $set ${tri}_ali_$set ali
  done
}

step_chain() {
  local dir=$tmp/chain subsample=--frame-subsampling-factor=3
  mkdir -p $dir $chain
  gmm-init-mono --shared-phones=$lang/phones/sets.int $tmp/chain.topo 20 $dir/mono.mdl $dir/mono.tree
  convert-ali $subsample $tri/final.mdl $dir/mono.mdl $dir/mono.tree ark:$tmp/tri.ali ark:$dir/ali
  grow_tree $chain 120 $tmp/chain.topo $dir/mono.mdl \
    "$(projected train) subsample-feats --n=3 ark:- ark:- |" ark:$dir/ali \
    --context-width=2 --central-position=1
  echo 3 >$chain/frame_subsampling_factor
  copy-transition-model $chain/final.mdl $dir/transitions

  ali-to-phones $tri/final.mdl ark:$tmp/tri.ali ark:- |
    chain-est-phone-lm --ngram-order=2 --no-prune-ngram-order=2 --num-extra-lm-states=0 \
      ark:- $dir/phones.fst
  chain-make-den-fst $chain/tree $dir/transitions $dir/phones.fst $dir/den.fst $dir/norm.fst
  ali-to-phones --write-lengths=true $tri/final.mdl ark:$tmp/tri.ali ark:- |
    chain-get-supervision $subsample $chain/tree $dir/transitions ark:- ark:- |
    nnet3-chain-get-egs $subsample --left-context=6 --right-context=6 --num-frames=90 \
      $dir/norm.fst "$(normalised train)" ark:- ark:$dir/egs

  local leaves epoch=0
  leaves=$(tree-info $chain/tree | awk '$1 == "num-pdfs" { print $2 }')
  sed "s/OUTPUTS/$leaves/" "$here/chain.config" | nnet3-init --srand=0 - $dir/raw
  for rate in 0.004 0.004 0.003 0.002 0.001 0.0005; do
    epoch=$((epoch + 1))
    nnet3-chain-copy-egs --frame-shift=$((epoch % 3 - 1)) ark:$dir/egs ark:- |
      nnet3-chain-shuffle-egs --srand=$epoch ark:- ark:- |
      nnet3-chain-merge-egs --minibatch-size=16 ark:- ark:- |
      nnet3-chain-train --use-gpu=no --leaky-hmm-coefficient=0.1 --l2-regularize=0.001 \
        "nnet3-copy --learning-rate=$rate $dir/raw - |" $dir/den.fst ark:- $dir/raw
  done
  nnet3-am-init $dir/transitions $dir/raw $chain/final.mdl
}

step_decode_chain() {
  make_graph $chain 1 $tmp/chain/HCLG.fst --context-size=2 --central-position=1
  for set in background dev; do
    nnet3-latgen-faster --frame-subsampling-factor=3 --acoustic-scale=1 --beam=15 --lattice-beam=6 \
      $chain/final.mdl $tmp/chain/HCLG.fst "$(normalised $set)" ark:- |
      lattice-scale --acoustic-scale=10 ark:- ark:- |
      split_in_two lattice-copy $set $chain/decode_$set lat
    write_wer $set $chain/decode_$set
  done
}

step_reference() {
  mkdir -p reference
  head -n 1 data/dev/spk2utt >$tmp/side
  cut -d ' ' -f 2- $tmp/side | tr ' ' '\n' >reference/utts
  subset-feats --include=reference/utts "$(projected dev)" ark:reference/feats.ark
  lattice-copy --include=reference/utts "ark:gunzip -c $tri/decode_dev/lat.1.gz |" ark:$tmp/lat
  lattice-to-post --acoustic-scale=$acoustic_scale ark:$tmp/lat ark:reference/post.ark
  lattice-best-path --acoustic-scale=$acoustic_scale ark:$tmp/lat ark:/dev/null ark:reference/best.ali
  weight-silence-post 0 "$(cat $lang/phones/silence.csl)" $tri/final.mdl ark:reference/post.ark ark:- |
    gmm-est-fmllr --fmllr-min-count=0 --spk2utt=ark:$tmp/side \
      $tri/final.mdl ark:reference/feats.ark ark:- ark:reference/fmllr.ark
}

# in_both_forms NAME PROGRAM [ARGUMENT...]: the program's output as NAME.ark and NAME.txt.
in_both_forms() {
  "${@:2}" "ark:reference/formats/$1.ark"
  "${@:2}" "ark,t:reference/formats/$1.txt"
}

step_formats() {
  local out=reference/formats
  mkdir -p $out
  head -n 1 data/dev/feats.scp | sed 's/$/[40:51,0:4]/' | copy-feats scp:- ark,t:$out/matrix.txt
  copy-feats ark:$out/matrix.txt ark:$out/matrix.FM.ark
  compute-cmvn-stats ark:$out/matrix.txt ark:$out/matrix.DM.ark
  for form in CM:2 CM2:3 CM3:5; do
    copy-feats --compress=true --compression-method=${form#*:} \
      ark:$out/matrix.txt ark:$out/matrix.${form%:*}.ark
  done
  for form in FM DM CM CM2 CM3; do
    copy-feats ark:$out/matrix.$form.ark ark:$out/matrix.$form.decoded.ark
  done
  in_both_forms vector matrix-sum-rows ark:$out/matrix.txt

  head -n 1 reference/utts |
    lattice-copy --include=- "ark:gunzip -c $tri/decode_dev/lat.1.gz |" ark:$tmp/lat
  in_both_forms compact_lattice lattice-copy ark:$tmp/lat
  in_both_forms lattice lattice-copy --write-compact=false ark:$tmp/lat
  in_both_forms alignment lattice-best-path --acoustic-scale=$acoustic_scale ark:$tmp/lat ark:/dev/null
  in_both_forms posterior lattice-to-post --acoustic-scale=$acoustic_scale ark:$tmp/lat

  gmm-global-init-from-feats --num-gauss=4 --num-iters=10 --num-threads=1 \
    ark:reference/feats.ark $out/final.dubm
  gmm-global-copy --binary=false $out/final.dubm $out/final.dubm.txt
}

step_pack() {
  cp "$here/experiment_readme.md" README.md
  tar --create --format=ustar --sort=name --mtime=@946684800 --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX --exclude='extra*' --exclude=train -- * | xz -6e >../experiment.tar.xz
}

steps=(speech lang features monophones triphones decode_triphones chain decode_chain reference formats pack)
for step in "${@:-${steps[@]}}"; do
  echo "$step (log: $work/scratch/$step.log)"
  "step_$step" >"$tmp/$step.log" 2>&1
done
grep WER exp/*/decode_*/wer_12
