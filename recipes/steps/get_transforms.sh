#!/usr/bin/env bash
# usage: spk/get_transforms.sh [options] DATA LANG EXP OUT
# Estimates each side's transforms from its lattices or alignments, which are found by key.
# Run it on the background first, and then on other sets with --background-dir.
# Writes OUT/trans.JOB.ark, OUT/trans.scp, OUT/frames and OUT/num_jobs.
#   spk/get_transforms.sh data/background data/lang exp/tri exp/spk/background
#   spk/get_transforms.sh --background-dir exp/spk/background data/dev data/lang exp/tri exp/spk/dev

cmd=run.pl
nj=4
stage=0
num_threads=1
background_dir=         # this step's OUT for the background: its prior and the next four settings
method=mllr             # or cmllr
classes=2t              # 1t, 2t, 3t or a file
prior_frames=300
acoustic_scale=0.083333
decode_dir=             # a decode or alignment directory, if several hold these utterances
per_utt=false           # a transform for each utterance, for trials that name utterances
arguments=4
. "$(dirname "$0")/common.sh"
data=$1 lang=$2 exp=$3 dir=$4
require_shell_safe "$@" "$background_dir" "$decode_dir" "$classes"
require "$data/feats.scp" "$exp/final.mdl"
mkdir -p "$dir"

stats=$dir/stats.npz
if [ -n "$background_dir" ]; then
  [ ! "$background_dir" -ef "$dir" ] || die "OUT must differ from $background_dir"
  stats=$background_dir/stats.npz
  require "$stats" "$background_dir/settings"
  read -r method classes prior_frames acoustic_scale _ < "$background_dir/settings"
  [ "$(cksum < "$exp/final.mdl")" = "$(cut -d ' ' -f 5- "$background_dir/settings")" ] ||
    die "$background_dir was made with another model than $exp/final.mdl"
fi

if [ "$stage" -le 0 ]; then
  submit "$dir/log/split.log" kaldiplug split-data --asr "$exp" --lang "$lang" \
    ${decode_dir:+--eval-lattices "$decode_dir"} $($per_utt && echo --per-utterance) \
    "$data" "$nj" "$dir/split"
fi
require "$dir/split/stamp"
nj=$(< "$dir/split/num_jobs")

# Outputs are written atomically, so existing ones are kept unless an input has changed.
echo "$method $classes $prior_frames $acoustic_scale $(cksum < "$exp/final.mdl")" > "$dir/settings"
fingerprint=$(cat "$dir/split/stamp" "$dir/settings" ${background_dir:+"$stats"} \
  $([ ! -f "$classes" ] || echo "$classes") | cksum)
if [ "$fingerprint" != "$(cat "$dir/stamp" 2> /dev/null)" ]; then
  rm -f "$dir"/{stats.*,trans.*,frames*,origin}
  echo "$fingerprint" > "$dir/stamp"
fi

job_dir=$dir/split/JOB
speech=(
  --jobs "$num_threads" --spk2utt "$job_dir/spk2utt" --acoustic-scale "$acoustic_scale"
  --max-skipped 1 # the limit is for the whole set, and splitting has checked it
  "--$(< "$dir/split/kind")" "ark:xargs gunzip -c < $job_dir/archives |"
  "$exp/final.mdl" "ark:kaldiplug features --asr $exp $job_dir ark:- |"
)
expand_jobs() { for job in $(seq "$nj"); do echo "${1/JOB/$job}"; done; }

if [ "$stage" -le 1 ] && [ ! -f "$stats" ]; then
  submit JOB=1:"$nj" "$dir/log/acc.JOB.log" test -f "$dir/stats.JOB.npz" '||' \
    kaldiplug acc-stats "${speech[@]}" "$dir/stats.JOB.npz"
  submit "$dir/log/sum.log" kaldiplug sum-stats "$stats" $(expand_jobs "$dir/stats.JOB.npz")
  rm $(expand_jobs "$dir/stats.JOB.npz")
fi

if [ "$stage" -le 2 ]; then
  submit JOB=1:"$nj" "$dir/log/adapt.JOB.log" test -f "$dir/trans.JOB.ark" -a \
    -f "$dir/trans.JOB.scp" -a -f "$dir/frames.JOB" '||' \
    kaldiplug adapt --precise --method "$method" --classes "$classes" --lang "$lang" --stats "$stats" \
    --prior-frames "$prior_frames" --write-frames "$dir/frames.JOB" "${speech[@]}" \
    "ark,scp:$dir/trans.JOB.ark,$dir/trans.JOB.scp"
fi

require $(expand_jobs "$dir/trans.JOB.scp")
cat $(expand_jobs "$dir/frames.JOB") > "$dir/frames"
cat $(expand_jobs "$job_dir/side2spk") > "$dir/side2spk"
cat $(expand_jobs "$job_dir/spk2gender") > "$dir/spk2gender" 2> /dev/null || rm "$dir/spk2gender"
if [ -n "$background_dir" ]; then cp "$stats" "$dir"; fi
cat "$dir/settings" "$stats" | cksum > "$dir/origin"
echo "$nj" > "$dir/num_jobs"
cat $(expand_jobs "$dir/trans.JOB.scp") > "$dir/trans.scp"
grep -hE '^(Skipped|No speech|No usable)' "$dir"/log/{split,adapt.*}.log >&2 || true
echo "$0: wrote the transforms of $(wc -l < "$dir/trans.scp") sides to $dir"
