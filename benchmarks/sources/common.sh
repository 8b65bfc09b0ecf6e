# Sourced by a script whose first arguments are CORPUS and OUT. Changes to CORPUS.

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$2"
out=$(cd "$2" && pwd)
cd "$1"

model=exp/tri3b/final.mdl
phones=data/lang/phones.txt
scale=--acoustic-scale=0.083333

lattices() { echo "ark:gunzip -c exp/tri3b/decode_$1/lat.*.gz |"; }

# once FILE COMMAND...: keep what the command prints.
once() { [ -e "$1" ] || { "${@:2}" >"$1.partial" && mv "$1.partial" "$1"; }; }

best_phones() {
  lattice-best-path $scale "$(lattices "$1")" ark:/dev/null ark:- |
    ali-to-phones --ctm-output $model ark:- - |
    awk 'NR == FNR { name[$2] = $1; next } { $5 = name[$5]; print }' $phones -
}

# print_measures LABEL: print LABEL with the EER and minDCF from the output of `kaldiplug run`.
print_measures() {
  awk -v row="$1" '/^(EER|minDCF)/ { row = row "  " $1 " " $NF } END { print row }'
}
