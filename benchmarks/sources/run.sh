#!/usr/bin/env bash
# Equal error rates from each source of posteriors.
# usage: run.sh CORPUS OUT [SOURCE...]
# CORPUS has data/{background,dev,lang} and exp/tri3b with its lattices. Kaldi must be on PATH.
# Sources: lattices 1best ctm textgrids matrices, and on a subset: subset_ctm subset_pocketsphinx.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,5s/^# //p' "$0" >&2; exit 2; }

. "$(dirname "$0")/common.sh"
shift 2
[ $# -gt 0 ] || set -- lattices 1best ctm textgrids matrices

phone_posteriors() {
  kaldiplug posteriors "$(lattices "$1")" ark:- | post-to-phone-post $model ark:- ark:- |
    python "$here/convert.py" matrices ark:- $phones ark:-
}

# prepare SOURCE SET ROLE: make the set's input, and add it to `options`.
prepare() {
  local data=data/$2 ctm=$out/$2.ctm
  case $1 in *ctm | textgrids) once "$ctm" best_phones "$2" ;; esac
  case $1 in subset_*)
    data=$out/subset/$2
    python "$here/subset.py" "data/$2" "$data" "$([ "$2" = dev ] && echo 24 || echo 28)" 3 ;;
  esac
  options+=("--$3" "$data")
  [ "$2" != dev ] || options+=(--trials "$data/trials")
  case $1 in
    lattices) options+=(--asr exp/tri3b --lang data/lang) ;;
    1best) options+=(--asr exp/tri3b --lang data/lang --set posteriors=1best) ;;
    ctm | subset_ctm) options+=("--$3-ctm" "$ctm") ;;
    textgrids)
      once "$out/$2.textgrids.log" python "$here/convert.py" textgrids "$ctm" "$data" "$out/$2.textgrids"
      options+=("--$3-textgrids" "$out/$2.textgrids") ;;
    matrices)
      once "$out/$2.ark" phone_posteriors "$2"
      options+=("--$3-frame-posteriors" "ark:$out/$2.ark" --phones "$phones" --frame-rate 50) ;;
    subset_pocketsphinx)
      once "$data.ctm" python "$here/../../recipes/pocketsphinx/phone_ctm.py" "$data"
      options+=("--$3-ctm" "$data.ctm") ;;
    *) echo "there is no source $1" && exit 2 ;;
  esac
}

for source; do
  options=(--cache "$out/cache" --jobs "${JOBS:-1}")
  echo "$source: see $out/$source.log" >&2
  {
    prepare "$source" background background
    prepare "$source" dev eval
    for system in mllr-2t-kl mllr-2t; do
      kaldiplug run --system $system "${options[@]}" "$out/$source-$system" |
        print_measures "$source $system"
    done
  } 2>"$out/$source.log"
done
