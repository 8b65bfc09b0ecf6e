#!/usr/bin/env bash
# usage: spk/train_backend.sh [options] BACKGROUND_VECTORS OUT
# Learns session compensation and scaling, and prepares the impostors.
# Writes OUT/backend.npz and OUT/impostors.{ark,scp}.
#   spk/train_backend.sh exp/spk/vectors_background exp/spk/backend

cmd=run.pl
stage=0
num_threads=1
compensation=nap
nap_rank=      # 50, or less for a small background
min_frames=200 # sides with less speech are left out
arguments=2
. "$(dirname "$0")/common.sh"
source=$1 dir=$2
require_shell_safe "$@"
require "$source/vectors.scp"
read -r scaling _ < "$source/origin"
mkdir -p "$dir"
rm -f "$dir"/{origin,spk2gender}

awk -v minimum="$min_frames" 'NR == FNR { frames[$1] = $2; next }
  frames[$1] >= minimum { print; next } { print "Left out, with too little speech:", $1 > "/dev/stderr" }' \
  "$source/frames" "$source/vectors.scp" > "$dir/background.scp"
if [ "$stage" -le 0 ]; then
  submit "$dir/log/train.log" kaldiplug train-backend --jobs "$num_threads" --scaling "$scaling" \
    --compensation "$compensation" ${nap_rank:+--nap-rank "$nap_rank"} \
    --side2spk "$source/side2spk" "scp:$dir/background.scp" "$dir/backend.npz"
fi
submit "$dir/log/impostors.log" kaldiplug apply-backend --jobs "$num_threads" "$dir/backend.npz" \
  "scp:$dir/background.scp" "ark,scp:$dir/impostors.ark,$dir/impostors.scp"

for name in side2spk spk2gender origin; do
  if [ -f "$source/$name" ]; then cp "$source/$name" "$dir"; fi
done
echo "$0: trained $dir on $(wc -l < "$dir/impostors.scp") sides"
