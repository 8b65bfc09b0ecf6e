#!/usr/bin/env bash
# usage: spk/extract_supervectors.sh [options] TRANSFORMS LANG EXP OUT
# Turns the transforms of get_transforms.sh into supervectors, with as many jobs as that step had.
# Writes OUT/vectors.JOB.ark, OUT/vectors.scp and OUT/num_jobs.
#   spk/extract_supervectors.sh exp/spk/dev data/lang exp/tri exp/spk/vectors_dev

cmd=run.pl
scaling=kl # the KL kernel; with minmax, rank and the others, the back end scales
arguments=4
. "$(dirname "$0")/common.sh"
source=$1 lang=$2 exp=$3 dir=$4
require_shell_safe "$@"
require "$source/trans.scp"
[ ! "$source" -ef "$dir" ] || die "OUT must differ from $source"
read -r method classes _ < "$source/settings"
nj=$(< "$source/num_jobs")
kernel=()
if [ "$scaling" = kl ]; then
  kernel=(--kl "$exp/final.mdl" --classes "$classes" --lang "$lang" --stats "$source/stats.npz")
fi

mkdir -p "$dir"
fingerprint="$scaling $(cat "$source"/{stamp,origin} | cksum)"
if [ "$fingerprint" != "$(cat "$dir/stamp" 2> /dev/null)" ]; then
  rm -f "$dir"/{vectors.*,origin,spk2gender}
  echo "$fingerprint" > "$dir/stamp"
fi
submit JOB=1:"$nj" "$dir/log/supervectors.JOB.log" \
  test -f "$dir/vectors.JOB.ark" -a -f "$dir/vectors.JOB.scp" '||' \
  kaldiplug supervectors --method "$method" ${kernel[@]+"${kernel[@]}"} \
  "ark:$source/trans.JOB.ark" "ark,scp:$dir/vectors.JOB.ark,$dir/vectors.JOB.scp"

for name in frames side2spk spk2gender num_jobs; do
  if [ -f "$source/$name" ]; then cp "$source/$name" "$dir"; fi
done
echo "$scaling $(< "$source/origin")" > "$dir/origin"
for job in $(seq "$nj"); do cat "$dir/vectors.$job.scp"; done > "$dir/vectors.scp"
echo "$0: wrote $(wc -l < "$dir/vectors.scp") supervectors to $dir"
