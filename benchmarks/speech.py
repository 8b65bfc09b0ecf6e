"""A corpus's evaluation speech, written as plain archives that every benchmarked program reads."""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from benchmarks.timing import KALDIPLUG_COMMAND, prepare

UBM_GAUSSIANS = 512


@dataclass(frozen=True)
class Recipe:
    """A directory with data/{background,dev,lang}, and a GMM recogniser that decoded both sets."""

    directory: Path
    asr: str

    def write_archives(self, out: Path, side_count: int | None = None, part: str = "dev") -> Path:
        """Write feats.ark, lat.ark, spk2utt, the model, a UBM and a 2t regression tree to `out`."""
        if (out / "tree").exists():
            return out
        out.mkdir(parents=True, exist_ok=True)
        o, asr = quote(str(out)), self.asr
        prepare(
            f"""
            cp -r {asr}/final.mdl {asr}/final.occs data/lang {o}
            awk 'NR <= {side_count or 10**9}' data/{part}/spk2utt > {o}/all_spk2utt
            {KALDIPLUG_COMMAND} features --asr {asr} data/{part} ark,scp:{o}/all.ark,{o}/all.scp
            lattice-copy 'ark:gunzip -c {asr}/decode_{part}/lat.*.gz |' \\
                ark,scp:{o}/all_lat.ark,{o}/all_lat.scp
            cd {o}
            mv all_spk2utt spk2utt
            select_entries() {{ awk 'NR == FNR {{ line[$1] = $0; next }}
                {{ for (n = 2; n <= NF; n++) if ($n in line) print line[$n] }}' $1 spk2utt; }}
            copy-feats scp:<(select_entries all.scp) ark,scp:$PWD/feats.ark,feats.scp
            lattice-copy scp:<(select_entries all_lat.scp) ark,scp:$PWD/lat.ark,lat.scp
            {KALDIPLUG_COMMAND} train-ubm --gaussians {UBM_GAUSSIANS} --passes 1 \\
                scp:<(awk 'NR % 8 == 1' all.scp) ubm.dubm
            rm all*
            {KALDIPLUG_COMMAND} adapt --classes 2t --lang lang --spk2utt spk2utt \\
                --lattices ark:lat.ark \\
                --write-regtree tree final.mdl ark:feats.ark ark:/dev/null
            """,
            self.directory,
        )
        return out
