#!/usr/bin/env bash
# usage: local/kaldi_table.sh BACKGROUND EVAL > calls.txt
# Prints the table of calls for two data directories whose sides are named as their audio files are.

arguments=2
. spk/common.sh

echo file speaker gender session set
for set in "background:$1" "eval:$2"; do
  data=${set#*:}
  sessions=$data/side2chapter
  [ -f "$sessions" ] || sessions=/dev/null
  awk -v set="${set%%:*}" 'FILENAME == ARGV[1] { gender[$1] = $2; next }
    FILENAME == ARGV[2] { session[$1] = $2; next }
    { print $1, $2, gender[$1], ($1 in session ? session[$1] : $1), set }' \
    "$data/spk2gender" "$sessions" "$data/side2spk"
done
