#!/usr/bin/env bash
# usage: ./run.sh [options]
# NIST SRE 2005, 2006 and 2008, core conditions, with SRE 2004 and Switchboard-1 as the background.
# Give the corpora that you have. An option may list several directories or files, with spaces between.
# README.md has an example. This recipe has not been run on the real corpora.

stage=0
nj=16
system=      # gsv-svm, or with a recogniser mllr-2t-kl
gender_dependent=true
summed=false # the summed-channel tests, which are diarized, in place of the core condition's
threshold=0  # for decisions, if there is no other year with keys to tune it on
sre04=       # LDC2006S44
sre04_keys=  # with the key, its test sides join the background
swbd=        # data/train of Kaldi's swbd recipe
swbd_tables= # a directory that holds call_con_tab.csv and caller_tab.csv
sre05=       # LDC2011S01 and LDC2011S04
sre05_keys=
sre06=       # LDC2011S09 and LDC2011S10
sre06_keys=  # the model key and the segment key
sre08=       # LDC2011S05 and LDC2011S08
sre08_keys=
asr=         # a Switchboard or Fisher GMM recogniser; the next three go with it
graph=
lang=
mfcc_config=
decode_opts= # such as "--beam 10"
arguments=0
. spk/common.sh
. ./cmd.sh
check_asr_options
if [ -n "$asr" ]; then system=${system:-mllr-2t-kl}; else system=${system:-gsv-svm}; fi
cut=${asr:+_cut}
exp=exp/$(basename "$system" .toml)
suffix=
if [ "$summed" = true ]; then suffix=_summed; fi
backgrounds="${sre04:+sre04} ${swbd:+swbd}"
years="${sre05:+sre05$suffix} ${sre06:+sre06$suffix} ${sre08:+sre08$suffix}"
[[ $sre04$swbd && $sre05$sre06$sre08 ]] || die "give a background and an evaluation; see $0 --help"

if [ "$stage" -le 0 ]; then
  for set in ${sre04:+sre04} $years; do
    corpus=${set%_summed}
    keys=${corpus}_keys
    # shellcheck disable=SC2046,SC2086
    kaldiplug prepare-sre "20${corpus#sre}" $(for key in ${!keys}; do echo --key "$key"; done) \
      $([ "$set" = "$corpus" ] || echo --summed) ${!corpus} "data/$set"
  done
  if [ -n "$swbd" ]; then
    kaldiplug prepare-sre swbd "$swbd" "${swbd_tables:?--swbd needs --swbd-tables}" data/swbd
  fi
  claim_directory data/background
  for table in utt2spk spk2utt side2spk spk2gender wav.scp segments; do
    for set in $backgrounds; do
      cat "data/$set/$table" 2> /dev/null ||
        awk '{ print $1, $1, 0, -1 }' "data/$set/utt2spk" # no segments, so whole recordings
    done | sort > "data/background/$table"
  done
fi

if [ "$stage" -le 1 ] && [ -n "$asr" ]; then
  for set in background $(for year in $years; do echo "$year"/{enroll,test}; done); do
    spk/decode_calls.sh --cmd "$decode_cmd" --nj "$nj" --mfcc-config "$mfcc_config" \
      --decode-opts "$decode_opts" "data/$set" "$graph" "$asr" "data/${set/\//_}_cut" exp/asr
  done
fi

if [ "$stage" -le 2 ]; then
  for year in $years; do
    sets=data/$year/
    if [ -n "$asr" ]; then sets=data/${year}_; fi
    spk/verify.sh --cmd "$train_cmd" --nj "$nj" --system "$system" --cache exp/cache \
      ${asr:+--asr exp/asr --lang "$lang"} --test "${sets}test$cut" \
      --run-opts "--set gender_dependent=$gender_dependent" \
      "data/background$cut" "${sets}enroll$cut" "data/$year/trials" "$exp/$year"
  done
fi

for year in $years; do
  decide=("--threshold=$threshold")
  for other in $years; do
    if [ "$other" != "$year" ] && [ -f "data/$other/conditions/all" ]; then
      decide=(--tune-on "data/$other" "$exp/$other/scores")
      break
    fi
  done
  if [[ $suffix && $(kaldiplug systems "$system") == *$'\ncalibrated = true'* ]]; then
    decide+=(--llr)
  fi
  echo "$year, $system, ${decide[*]}"
  kaldiplug sre-results "${decide[@]}" "data/$year" "$exp/$year/scores" "$exp/$year/results.nist" |
    tee "$exp/$year/results"
done
