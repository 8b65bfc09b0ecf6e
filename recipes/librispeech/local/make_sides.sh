#!/usr/bin/env bash
# usage: local/make_sides.sh [options] EGS SET OUT
# Kaldi's LibriSpeech "speaker" is READER-CHAPTER. This cuts each into sides, and names their reader.

side_utts=5 # a chapter's utterances are shared evenly among sides of at least this many
arguments=3
. spk/common.sh
data=$1/data/$2 out=$3
require "$data"/{spk2utt,spk2gender,feats.scp}
[[ $side_utts =~ ^[1-9][0-9]*$ ]] || die "--side-utts takes a whole number above 0"
claim_directory "$out"
rm -f "$out"/{segments,wav.scp}

awk -v size="$side_utts" -v out="$out/" 'NR == FNR { gender[$1] = $2; next }
  split($1, name, "-") != 2 { print FILENAME ": " $1 " is not READER-CHAPTER" > "/dev/stderr"; exit 1 }
  {
    count = NF - 1; sides = count < size ? 1 : int(count / size); last = ""
    for (i = 0; i < count; i++) {
      side = sprintf("%s-side%03d", $1, i * sides / count)
      print $(i + 2), side > (out "utt2spk")
      if (side == last) continue
      print side, name[1] > (out "side2spk")
      print side, $1 > (out "side2chapter")
      print side, gender[$1] > (out "spk2gender")
      last = side
    }
  }' "$data/spk2gender" "$data/spk2utt"

# Kaldi's tables may hold paths that are relative to its recipe's directory.
awk -v egs="$1" '$2 !~ /^\// { $2 = egs "/" $2 } 1' "$data/feats.scp" > "$out/feats.scp"
for name in wav.scp segments; do
  if [ -f "$data/$name" ]; then cp "$data/$name" "$out"; fi
done
