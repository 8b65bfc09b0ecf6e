# Every job reads this. Decoding and clusters need KALDI_ROOT; kaldiplug must be on the PATH.
export KALDI_ROOT=${KALDI_ROOT:-}
if [ -n "$KALDI_ROOT" ]; then
  for name in steps utils; do [ -e $name ] || ln -s "$KALDI_ROOT/egs/wsj/s5/$name" .; done
  PATH=$PWD/utils:$PWD/utils/parallel:$KALDI_ROOT/tools/sph2pipe:$KALDI_ROOT/tools/sph2pipe_v2.5:$PATH
  for directory in "$KALDI_ROOT"/src/*bin; do PATH=$PATH:$directory; done
fi
export PATH LC_ALL=C
