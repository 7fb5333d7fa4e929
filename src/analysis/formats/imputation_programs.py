"""This module runs bcftools and Beagle 5 in a working folder, on files with plain names."""

import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from analysis.formats.genotypes.sidecars import read_variant_file
from analysis.formats.genotypes.vcf import vcf_people
from analysis.formats.libraries import optional_library
from analysis.runtime.errors import InputError

_PROGRAMS = {"bcftools": (["--version"], r"bcftools \d\S*"), "beagle": ([], r"\S+ \(version 5\S*\)")}
_RECORDS_CHECKED = 200


def program_versions() -> list[str]:
    """Return both programs' versions, or raise with how to install them."""
    versions, problems = [], []
    for program, (arguments, pattern) in _PROGRAMS.items():
        path = shutil.which(program)
        finished = path and subprocess.run([path, *arguments], capture_output=True, text=True, check=False)
        if finished and (found := re.search(pattern, finished.stdout + finished.stderr)):
            versions.append(found.group())
        else:
            state = f"{path} does not run as expected" if path else f"`{program}` is not on the PATH"
            problems.append(
                f"`impute` needs bcftools and Beagle 5, and {state}. Install it (on Debian or Ubuntu: apt install "
                f"{program}), or remove `impute` and supply imputed genotypes."
            )
    if problems:
        raise InputError(*problems)
    return versions


def check_phased(panel: Path) -> None:
    vcf_people(panel)
    with closing(optional_library("cyvcf2", panel).VCF(str(panel))) as reader:
        calls = [record.genotype.array() for record in islice(reader, _RECORDS_CHECKED) if "GT" in record.FORMAT]
    if not any(each[:, -1].all() for each in calls):
        raise InputError(f"{panel}: an imputation panel needs phased calls, such as 0|1. Name a phased VCF or BCF.")


@dataclass(frozen=True)
class ImputationFolder:
    """This is the folder of one chromosome.

    Debian's `beagle` splits its arguments at spaces, so it gets relative names.
    """

    folder: Path
    chrom: str
    threads: int

    def normalise_panel(self, panel: Path, fasta: Path | None) -> pd.DataFrame | None:
        """Write the panel's fully phased records, one ALT allele each, and return their sites if there are any."""
        indexed = any(Path(f"{panel}{suffix}").exists() for suffix in (".tbi", ".csi"))
        chosen = ["--regions" if indexed else "--targets", f"{self.chrom},chr{self.chrom}"]
        # A symbolic record's REF need not be the sequence's base, so it must go before REF is checked.
        chosen += ["--exclude", 'REF!~"^[ACGT]*$" || (N_ALT=1 && ALT!~"^[ACGT]*$")']
        self._bcftools("view", *chosen, "--phased", "--genotype", "^miss", "-Ob1", "-o", "chosen.bcf", panel)
        aligned = ["--fasta-ref", self._linked(fasta), "--check-ref", "e"] if fasta else []
        self._bcftools("norm", "--multiallelics", "-any", *aligned, "-Ob1", "-o", "split.bcf", "chosen.bcf")
        self._bcftools("norm", "--rm-dup", "exact", "-Ob1", "-o", "single.bcf", "split.bcf")
        (self.folder / "names.txt").write_text(f"chr{self.chrom} {self.chrom}\n")
        plain = ["--include", 'REF~"^[ACGT]*$" && ALT~"^[ACGT]*$" && N_ALT=1', "--remove", "INFO,^FORMAT/GT"]
        self._bcftools("annotate", *plain, "--rename-chrs", "names.txt", "-Oz1", "-o", "panel.vcf.gz", "single.bcf")
        for spent in self.folder.glob("*.bcf"):
            spent.unlink()
        fields = r"%CHROM\t%ID\t0\t%POS\t%ALT\t%REF\n"
        self._run("bcftools", "query", "--format", fields, "-o", "panel.bim", "panel.vcf.gz")
        sites = self.folder / "panel.bim"
        return read_variant_file(sites) if sites.stat().st_size else None

    def left_align(self, indels: pd.DataFrame, fasta: Path) -> pd.DataFrame:
        """Return pos, ref and alt of those indels whose REF fits the sequence, under their own index."""
        sequence = self._linked(fasta)
        contigs = [line.split("\t")[0] for line in (self.folder / f"{sequence}.fai").read_text().splitlines()]
        contig = self.chrom if self.chrom in contigs else f"chr{self.chrom}"
        header = f"##fileformat=VCFv4.2\n##contig=<ID={contig}>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        rows = indels[["pos", "ref", "alt"]].sort_values("pos").itertuples()
        lines = [f"{contig}\t{pos}\t{index}\t{ref}\t{alt}\t.\t.\t.\n" for index, pos, ref, alt in rows]
        (self.folder / "indels.vcf").write_text(header + "".join(lines))
        self._bcftools("norm", "--fasta-ref", sequence, "--check-ref", "x", "-o", "aligned.vcf", "indels.vcf")
        text = self._run("bcftools", "query", "--format", r"%ID %POS %REF %ALT\n", "aligned.vcf")
        aligned = pd.DataFrame([line.split() for line in text.splitlines()], columns=["index", "pos", "ref", "alt"])
        return aligned.astype({"index": int, "pos": int}).set_index("index")

    def write_map(self, points: pd.DataFrame) -> None:
        """Write a genetic map in PLINK's layout, from pos and cm."""
        lines = points.drop_duplicates("pos").assign(chrom=self.chrom, name=".")[["chrom", "name", "cm", "pos"]]
        lines.to_csv(self.folder / "genetic.map", sep=" ", header=False, index=False, float_format="%.8f")

    @property
    def cohort_file(self) -> Path:
        return self.folder / "cohort.vcf.gz"

    def impute(self, start: int, end: int, seed: int) -> Path:
        """Run Beagle with its default parameters, on a range of `cohort_file`."""
        files = [f"gt={self.cohort_file.name}", "ref=panel.vcf.gz", f"out=imputed{start}"]
        files += ["map=genetic.map"] if (self.folder / "genetic.map").exists() else []
        self._run("beagle", *files, f"chrom={self.chrom}:{start}-{end}", f"seed={seed}", f"nthreads={self.threads}")
        return self.folder / f"imputed{start}.vcf.gz"

    def _linked(self, fasta: Path) -> str:
        """bcftools writes an index beside a sequence that has none, and the user's folder is not ours to write in."""
        for suffix in ("", ".fai", ".gzi"):
            link, file = self.folder / f"sequence.fa{suffix}", Path(f"{fasta}{suffix}")
            if file.exists() and not link.exists():
                link.symlink_to(file.resolve())
        return "sequence.fa"

    def _bcftools(self, command: str, *arguments: str | Path) -> None:
        self._run("bcftools", command, "--no-version", "--threads", str(self.threads - 1), *arguments)

    def _run(self, *command: str | Path) -> str:
        finished = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, errors="replace")
        if finished.returncode:
            lines = finished.stderr.strip().splitlines() or finished.stdout.splitlines()[-5:]
            said = " ".join(line[:200] for line in lines if line.strip() and not line.startswith("\tat "))[:800]
            advice = "Check the files under `impute`, and that all are on `impute.build`."
            if "OutOfMemory" in said or finished.returncode in (-9, 137):
                advice = "Give it more memory: set JAVA_TOOL_OPTIONS=-Xmx32g, or as much as you have."
            raise InputError(f"{command[0]} stopped on chromosome {self.chrom}: {said} {advice}")
        return finished.stdout
