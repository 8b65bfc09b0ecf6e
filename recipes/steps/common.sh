# Sourced by every step and recipe, after it has set its options' defaults and `arguments`, the
# number of arguments that it takes. `--some-name VALUE` sets the variable some_name.

# shellcheck disable=SC1091
if [ -f path.sh ]; then . ./path.sh; fi
set -euo pipefail
export LC_ALL=C

die() { echo "$0: error: $*" >&2; exit 1; }

# A script's opening comment and the defaults below it are its help.
usage() { sed -n '2,/^arguments=/{/^arguments=/d; s/^# \{0,1\}//; s/^\([a-z0-9_]*\)=/  --\1 /; p;}' "$0" |
  awk '/^  --/ { name = $1; gsub("_", "-", name); sub($1, name) } 1'; }

require() { for file; do [ -e "$file" ] || die "$file does not exist"; done; }

# Kaldi's run.pl and queue.pl paste words into a shell command, and replace JOB wherever it occurs.
require_shell_safe() {
  for word; do
    [[ $word =~ ^[[:alnum:]_./+,=@:~-]*$ && $word != *JOB* ]] ||
      die "Kaldi's job scripts cannot pass on '$word'; link to it under a plain ASCII name"
  done
}

# submit [JOB=1:N] LOG COMMAND...: run through $cmd, and show why the jobs failed if they do.
submit() {
  local log=$1 failed
  if [[ $1 == JOB=* ]]; then log=$2; fi
  mkdir -p "${log%/*}"
  rm -f ${log/JOB/[0-9]*}
  # shellcheck disable=SC2086 # $cmd carries its own options
  if ! $cmd ${num_threads:+--num-threads "$num_threads"} "$@"; then
    failed=$(grep -H -m 1 ': error: ' ${log/JOB/[0-9]*} 2> /dev/null | head -n 3) || true
    die "a job failed; see ${log/JOB/*}${failed:+$'\n'$failed}"
  fi
}

# require_same_origin DIR DIR: both must come from the same background and settings.
require_same_origin() {
  require "$1/origin" "$2/origin"
  cmp -s "$1/origin" "$2/origin" ||
    die "$1 and $2 come from other settings or another background; see --background-dir"
}

# require_no_overlap VECTORS BACKEND
require_no_overlap() {
  local shared
  shared=$(awk 'NR == FNR { background[$2]; next } $2 in background { print $2; exit }' {"$2","$1"}/side2spk)
  [ -z "$shared" ] || die "$shared is in the background too, which falsifies the result;" \
    "take this person out of it, or pass --allow-overlap true"
}

# get_gender_options VECTORS BACKEND: impostors of the target's gender, if both sets have genders.
get_gender_options() {
  if [ -f "$1/spk2gender" ] && [ -f "$2/spk2gender" ]; then
    echo --genders "$1/spk2gender" --genders "$2/spk2gender"
  fi
}

# For the recipes whose recogniser is optional.
check_asr_options() {
  [[ -z $asr || ($graph && $lang && $mfcc_config && $decode_cmd) ]] ||
    die "--asr needs --graph, --lang and --mfcc-config, and KALDI_ROOT in path.sh"
}

# claim_directory DIR: create a directory for this script's output, or accept one that it created.
claim_directory() {
  local marker=$1/.kaldiplug-${0##*/}
  [[ -f $marker || ! -e $1 || -z $(ls -A "$1") ]] ||
    die "$1 was not written by this script, and would be overwritten; move or delete it"
  mkdir -p "$1"
  touch "$marker"
}

while [[ ${1:-} == --* || ${1:-} == -h ]]; do
  if [[ $1 == --help || $1 == -h ]]; then usage; exit 0; fi
  if [[ $1 == *=* ]]; then set -- "${1%%=*}" "${1#*=}" "${@:2}"; fi
  option=${1#--} && option=${option//-/_}
  [[ $option =~ ^[a-z0-9_]+$ && $option != arguments ]] && grep -q "^$option=" "$0" ||
    die "there is no option $1; see $0 --help"
  [ $# -ge 2 ] || die "$1 needs a value"
  case ${!option} in
    true | false) [[ $2 == true || $2 == false ]] || die "$1 takes true or false, not '$2'" ;;
  esac
  printf -v "$option" %s "$2"
  shift 2
done
if [ $# -ne "$arguments" ]; then usage >&2; exit 1; fi
[[ ${nj:-1} =~ ^[1-9][0-9]*$ ]] || die "--nj takes a whole number above 0, not '$nj'"
[[ ${stage:-0} =~ ^-?[0-9]+$ ]] || die "--stage takes a whole number, not '$stage'"
