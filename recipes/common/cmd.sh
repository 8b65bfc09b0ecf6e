# How jobs are started: run.pl on this machine, or "queue.pl --mem 4G" or "slurm.pl --mem 4G".
# Without Kaldi's run.pl it is empty, and one process does everything.
train_cmd=$(command -v run.pl > /dev/null && echo run.pl || true)
decode_cmd=$train_cmd
