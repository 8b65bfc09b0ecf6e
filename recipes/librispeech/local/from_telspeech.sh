#!/usr/bin/env bash
# usage: local/from_telspeech.sh TELSPEECH EGS
# Lays out telspeech's LibriSpeech speakers as Kaldi's recipe would, with their features and lattices
# under new keys. The sets are EGS/data/background and EGS/data/dev. Needs Kaldi's lattice-copy.

arguments=2
. spk/common.sh
source=$1 egs=$2
for name in exp/tri3b data; do claim_directory "$egs/$name"; done
cp -r "$source/data/lang" "$egs/data"
find "$source/exp/tri3b/" -maxdepth 1 -type f -exec cp {} "$egs/exp/tri3b" \;

for set in background dev; do
  old=$source/data/$set data=$egs/data/$set decode=$egs/exp/tri3b/decode_tgsmall_$set
  mkdir -p "$data" "$decode"
  awk 'NR == FNR { if (/^ls/) chapter[$1] = substr($2, 3); next } $2 in chapter {
      printf "%s %s-%04d\n", $1, chapter[$2], count[chapter[$2]]++ }' \
    "$old/side2chapter" "$old/utt2spk" > "$data/new_keys"
  rename() { awk 'NR == FNR { new[$1] = $2; next } $1 in new { $1 = new[$1]; print }' "$@" | sort; }
  rename "$data/new_keys" "$old/feats.scp" > "$data/feats.scp"
  awk '{ print $1, substr($1, 1, length($1) - 5) }' "$data/feats.scp" > "$data/utt2spk"
  awk '{ keys[$2] = keys[$2] " " $1 } END { for (chapter in keys) print chapter keys[chapter] }' \
    "$data/utt2spk" | sort > "$data/spk2utt"
  rename <(sed -n 's/^\(ls[^ ]*\) ls/\1 /p' "$old/side2chapter") "$old/spk2gender" |
    uniq > "$data/spk2gender"

  gunzip -c "$source/exp/tri3b/decode_$set"/lat.*.gz |
    lattice-copy ark:- "ark,scp:$decode/old.ark,$decode/old.scp"
  rename "$data/new_keys" "$decode/old.scp" | lattice-copy scp:- "ark:| gzip -1 > $decode/lat.1.gz"
  echo 1 > "$decode/num_jobs"
  rm "$decode"/old.* "$data/new_keys"
done
