#!/usr/bin/env bash
# usage: spk/enroll.sh [options] VECTORS BACKEND OUT
# Trains an SVM for each side, or for each person, against the impostors of the same gender.
# Writes OUT/models.npz.
#   spk/enroll.sh exp/spk/vectors_dev exp/spk/backend exp/spk/models

cmd=run.pl
num_threads=1
per_person=false    # one model from all of a person's sides
allow_overlap=false # accept people who are in the background too
arguments=3
. "$(dirname "$0")/common.sh"
source=$1 backend=$2 dir=$3
require_shell_safe "$@"
require_same_origin "$source" "$backend"
$allow_overlap || require_no_overlap "$source" "$backend"
mkdir -p "$dir"
rm -f "$dir"/{origin,spk2side}

options=(--jobs "$num_threads" --impostors "scp:$backend/impostors.scp")
options+=($(get_gender_options "$source" "$backend") $(! $allow_overlap || echo --allow-overlap))
if $per_person; then
  awk '{ sides[$2] = sides[$2] " " $1 } END { for (person in sides) print person sides[person] }' \
    "$source/side2spk" | sort > "$dir/spk2side"
  options+=(--spk2utt "$dir/spk2side")
fi
submit "$dir/log/enroll.log" kaldiplug enroll "${options[@]}" \
  "ark:kaldiplug apply-backend $backend/backend.npz scp:$source/vectors.scp ark:- |" \
  "$dir/models.npz"

cp "$source/frames" "$dir"
cat "$backend"/{origin,backend.npz} | cksum > "$dir/origin"
echo "$0: wrote $dir/models.npz"
