"""What the programs that write expression tables call their columns, rows and files.

A layout is nothing but its entries here. Column patterns are matched against the whole of a `folded` name.
"""

import re
from collections.abc import Mapping

GENE_COLUMNS = {
    "id": r"(ensembl_?)?gene_?(stable_)?ids?(_version)?|ensembl(_?(gene|ids?))?|ensg(ene)?|id(_ref)?"
    r"|(feature|target|tracking|probe|probe_?set)_?id",
    "name": r"genes?|names?|features?|row_?names?|index|unnamed_0|x",
    "symbol": r"((gene|hgnc|hugo|mgi)_?)?symbols?|(external_)?gene_?names?|feature_name|hugo",
    "entrez": r"(entrez|ncbi)_?(gene)?_?(id)?",
}
"""Columns that can name the genes, the most preferred first."""

ANNOTATION_COLUMNS = {
    "length": r"((gene|exon|exonic|transcript)_?)?length(_bp)?|width",
    "effective_length": r"eff(ective)?_?length",
    "other": r"(gene_)?(chr|chrom|chromosome(_name)?|seqnames?|strand|(start|end|stop)(_position)?)|reference"
    r"|(gene_?)?(bio)?type|(gene_)?description|transcript_ids?(_s)?|gc_content|coverage"
    r"|(grand_|row_)?(total|sum|mean)|average|basemean|log2foldchange|logfc|lfcse|p_?value|padj|fdr",
}
"""Columns that describe genes and are never samples, though they may hold numbers."""

UNITS = {
    "counts": r"unstranded|expected_counts?|numreads|est_counts|(raw_?|read_?)?counts?",
    "tpm": r"tpm(_unstranded)?",
    "fpkm": r"[fr]pkm(_unstranded)?",
    "cpm": r"cpm",
    "fpkm_uq": r"fpkm_uq(_unstranded)?",
    "stranded_first": r"stranded_first",
    "stranded_second": r"stranded_second",
}
"""Columns that hold one sample in several units (GDC, RSEM, salmon, kallisto, StringTie), the best for `.X` first."""

STAR_COLUMNS = ("unstranded", "stranded_first", "stranded_second")
"""STAR writes no header."""

SUMMARY_ROWS = (
    r"(?i:(__|X__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(grand )?totals?:?|sum)"
)
"""Rows that count reads and are not genes: HTSeq's, STAR's and a spreadsheet's."""

FIT_COLUMNS = r"p_?value|(pearson_)?correlation|rmse|absolute_score(_sig_score)?"
"""What CIBERSORT and CIBERSORTx write beside the fractions."""

TYPE_COLUMN = r"cell_?types?"
SAMPLE_COLUMN = r"(input_)?samples?(_?(id|name))?|mixtures?"

SAMPLE_FILES = (
    "*star_gene_counts.tsv*",
    "*ReadsPerGene.out.tab*",
    "*.genes.results*",
    "*quant.genes.sf*",
    "*quant.sf*",
    "*abundance.tsv*",
)
"""Files that are picked out of a program's output folder, at any depth."""

SIDE_FILES = frozenset({".summary", ".log", ".parcel", ".md", ".json", ".bam", ".bai"})
"""Endings of the files in a folder that hold no counts."""

FILE_ENDING = re.compile(
    r"([._-]?(ReadsPerGene\.out\.tab|Aligned(\.sortedByCoord)?\.out|rna_seq\.augmented_star_gene_counts)"
    r"|(^|[._-])(quant(\.genes)?\.sf|abundance|htseq|(feature)?counts?|sorted|markdup)"
    r"|\.((genes|isoforms)\.results|rsem|txt|[ct]sv|tab|out|gct|xlsx|h5ad|[bs]am|cram|gz|bz2))+$",
    re.IGNORECASE,
)
"""The part of a file's name that does not name the sample."""


def folded(name: str) -> str:
    """Spell a column name without case or punctuation: `Gene ID`, `gene.id` and `#gene_id` are one name."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def role(name: str, patterns: Mapping[str, str]) -> str | None:
    """Return the key of the first pattern that a column name fits."""
    name = folded(name)
    return next((key for key, pattern in patterns.items() if re.fullmatch(pattern, name)), None)
