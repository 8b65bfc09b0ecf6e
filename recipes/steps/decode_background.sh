#!/usr/bin/env bash
# usage: spk/decode_background.sh [options] DATA EVAL_DECODE OUT
# Decodes DATA as the evaluation set was decoded: the script, graph, beams and acoustic scale are
# read from EVAL_DECODE's logs. OUT must lie beside EVAL_DECODE, where Kaldi finds the model.
#   spk/decode_background.sh data/train exp/tri3b/decode_dev exp/tri3b/decode_train

cmd=run.pl
nj=4
stage=0
num_threads=1
decode_opts= # more options for Kaldi's script, such as "--online-ivector-dir DIR"
arguments=3
. "$(dirname "$0")/common.sh"
data=$1 reference=${2%/} dir=${3%/}
[ "$(dirname "$reference")" -ef "$(dirname "$dir")" ] && [ ! "$reference" -ef "$dir" ] ||
  die "$dir must be a new directory beside $reference"

# The command that made a directory's lattices, as run.pl and queue.pl record it in the log.
get_decoder_command() { grep -m 1 -E '^# (gmm|nnet3)-latgen-faster' "$1/log/decode.1.log" 2> /dev/null; }
# copy_option COMMAND OPTION SCRIPT_OPTION
copy_option() { if [[ $1 =~ \ --$2=([^ ]+) ]]; then options+=("--$3" "${BASH_REMATCH[1]}"); fi; }

command=$(get_decoder_command "$reference") ||
  die "$reference/log/decode.1.log shows no decoder; if these lattices were rescored, name the first ones"
[[ $command =~ ([^ ]+)/HCLG\.fst ]] || die "$reference/log/decode.1.log names no HCLG.fst"
graph=${BASH_REMATCH[1]}
require "$graph/HCLG.fst" "$data/feats.scp"
options=(--cmd "$cmd" --nj "$nj" --stage "$stage" --num-threads "$num_threads" --skip-scoring true)
for name in beam lattice-beam max-active; do copy_option "$command" $name $name; done
copy_option "${command%%HCLG.fst*}" acoustic-scale acwt

if [[ $command == '# nnet3'* ]]; then
  script=steps/nnet3/decode.sh
  for name in min-active frames-per-chunk extra-{left,right}-context extra-left-context-initial \
    extra-right-context-final; do
    copy_option "$command" $name $name
  done
  copy_option "${command#*HCLG.fst}" acoustic-scale post-decode-acwt
  [[ $command != *--online-ivectors=* || $decode_opts == *--online-ivector-dir* ]] ||
    die "the model takes i-vectors; extract them, and give --decode-opts '--online-ivector-dir DIR'"
elif first=$(get_decoder_command "$reference.si"); then
  script=steps/decode_fmllr.sh
  for name in beam max-active; do copy_option "$first" $name first-$name; done
else
  script=steps/decode.sh
  [[ $command != *--utt2spk=*transform-feats*--utt2spk=* || $decode_opts == *--transform-dir* ]] ||
    die "$reference was decoded with transforms; give --decode-opts '--transform-dir DIR'"
fi
echo "$0: $script ${options[*]} $decode_opts $graph $data $dir"
# shellcheck disable=SC2086
$script "${options[@]}" $decode_opts "$graph" "$data" "$dir"
