#!/usr/bin/env bash
# Equal error rates from the output of real recognisers, beside Kaldi's lattices.
# usage: real.sh CORPUS OUT calls|telspeech [SOURCE...]
# CORPUS has data/{calls_background,calls_dev,background,dev,lang} and exp/tri3b with its lattices.
# Sources: kaldi kaldi_ctm pocketsphinx whisper wav2vec2 wav2vec2_letters.
# kaldi_ctm needs Kaldi on PATH. The lexicon is PocketSphinx's, so run that source first.
# OUT keeps the recognisers' output, and its subsets of the data; see recognise.py for the packages.
# SYSTEMS lists the systems to run, and SECONDS_PER_SIDE sets the length of new subsets.
set -euo pipefail
[ $# -ge 3 ] || { sed -n '2,8s/^# //p' "$0" >&2; exit 2; }

. "$(dirname "$0")/common.sh"
corpus=$3
shift 3
[ $# -gt 0 ] || set -- kaldi kaldi_ctm pocketsphinx whisper wav2vec2 wav2vec2_letters

# make_subset SET SPEAKERS SIDES_EACH SECONDS
make_subset() {
  [ -d "$out/data/$1" ] ||
    python "$here/subset.py" "data/$1" "$out/data/$1" "$2" "$3" "${SECONDS_PER_SIDE:-$4}"
}

case $corpus in
  calls)
    background=calls_background dev=calls_dev
    make_subset $background 99 99 5 && make_subset $dev 99 99 5 ;;
  telspeech)
    background=background dev=dev
    make_subset $background 28 3 4 && make_subset $dev 26 4 4 ;;
  *) echo "there is no corpus $corpus" >&2 && exit 2 ;;
esac

# add_output RECOGNISER KIND: decode the sets that have no output yet, and add it to `options`.
add_output() {
  for set in $background $dev; do
    [ -e "$out/$1/$set.done" ] || python "$here/recognise.py" "$1" "$out/data/$set" "$out/$1/$set" >&2
    touch "$out/$1/$set.done"
  done
  options+=("--background-$2" "$out/$1/$background" "--eval-$2" "$out/$1/$dev")
}

lexicon=(--lexicon "$out/pocketsphinx/lexicon.txt")
tokens=(--tokens "$out/wav2vec2/vocab.json")
for source; do
  options=(--background "$out/data/$background" --eval "$out/data/$dev")
  options+=(--trials "$out/data/$dev/trials" --cache "$out/cache" --jobs "${JOBS:-1}")
  log=$out/$corpus-$source.log
  echo "$source: see $log" >&2
  {
    case $source in
      kaldi)
        options+=(--asr exp/tri3b --lang data/lang --eval-lattices "exp/tri3b/decode_$dev")
        options+=(--background-lattices "exp/tri3b/decode_$background") ;;
      kaldi_ctm)
        for set in $background $dev; do once "$out/$set.ctm" best_phones "$set"; done
        options+=(--background-ctm "$out/$background.ctm" --eval-ctm "$out/$dev.ctm") ;;
      pocketsphinx) add_output pocketsphinx slf; options+=("${lexicon[@]}") ;;
      whisper) add_output whisper words; options+=("${lexicon[@]}") ;;
      wav2vec2) add_output wav2vec2 ctc; options+=("${tokens[@]}" "${lexicon[@]}") ;;
      wav2vec2_letters) add_output wav2vec2 ctc; options+=("${tokens[@]}") ;;
      *) echo "there is no source $source" >&2 && exit 2 ;;
    esac
    for system in ${SYSTEMS:-mllr-2t-kl joined}; do
      kaldiplug run --system "$system" "${options[@]}" "$out/$corpus-$source-$system" |
        print_measures "$source $system"
    done
  } 2>"$log"
done
