"""What the programs that write expression tables call their columns, rows and files.

A layout is nothing but its entries here. Column patterns are matched against the whole of a `folded` name.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from backdecon._tables.labels import MISSING

LABEL_GAPS = MISSING | {"NA", "na", "n.a.", "NULL", "--", "missing", "Missing"}
"""What files hold where a value is missing."""

GAPS = LABEL_GAPS | {"null"}
"""The same among expression values. In a sample sheet, `null` can be a genotype."""

GAPS_AMONG_NUMBERS = r"(?i:[-–—.?]|n\.?[ad]\.?|nan|null|unknown|not \w+|\[\D+\]|#[A-Z/0]+[!?])"
"""What is a gap in a column of numbers that describes samples or genes, but may be a label in any other."""

GENE_COLUMNS = {
    "id": r"(ensembl_?)?gene_?(stable_)?ids?(_version)?|ensembl(_?(gene|ids?))?|ensg(ene)?|id(_ref)?"
    r"|(feature|target|tracking|probe|probe_?set)_?id",
    "name": r"genes?|names?|features?|row_?names?|index|unnamed_0|x",
    "symbol": r"((gene|hgnc|hugo|mgi)_?)?symbols?|(external_)?gene_?(short_)?names?|feature_name|hugo"
    r"|identifier|approved_symbol",
    "entrez": r"(entrez|ncbi)_?(gene)?_?(id)?",
}
"""Columns that can name the genes, the most preferred first."""

ANNOTATION_COLUMNS = {
    "length": r"((gene|exon|exonic|transcript|tx|cdna|cds|coding|union|merged|feature|mean|median|avg|max)_?)*"
    r"(lengths?(_\d+|_[xy])?|(?<!^)len)(_?(bp|kb)|_including_utrs_and_cds)?|width|gene_?size|basepairs",
    "effective_length": r"eff(ective)?_?len(gth)?",
    "other": r"(gene_?)?((chr|chrom|chromosome)(_scaffold)?(_name)?|seqnames?|strand|locus|(bio)?type|description)"
    r"|(gene|tx|transcript|cds|chrom)_?(start|end)(_bp)?|(start|end)_(pos(ition)?|bp)|transcript_ids?(_s)?|coverage"
    r"|(n_?|num_?)?exons|exon_?count|tax_?id|copies|significant"
    r"|(\w+_)?(gc_?content|(pct|percent(age)?)_gc)|(grand_?|row_?)(total|sum|mean|var|sd)s?|sum|total_(counts?|reads)",
    "statistic": r"(?!(fdr|lfc)_\d+$)(\w+_)?(base_?mean\w*|ave_?expr|log_?cpm|log2?_?(fc|ratio)\w*|lfc(_?se)?|fdr"
    r"|(neg_?)?log10_?p|bonferroni"
    r"|(log2?_?)?fold_?change\w*|[pqs]_?val(ue)?s?|p_?adj(ust(ed)?)?|adj_?p(_?val)?|(test|t|f|wald)_?stat|statistic"
    r"|z_?score|pct_([12]|exp\w*)|variances?|std?_?(dev|err(or)?)|standard_(deviation|error)|dispersions?"
    r"|(conf|ci)_(l|lo|low|lower|r|hi|high|upper))(_\w+)?",
}
"""Columns that describe genes and are never samples, though they may hold numbers."""

ANNOTATION_RUNS = (
    r"(chr|chrom|chromosome(_name)?|seqnames?|seqid|contig|(reference )?strand) start (end|stop)",
    r"start (end|stop) (strand|width|chr|chrom|chromosome)",
    r"ave_?expr [tf]( p_value adj_p_val b)?",
    r"log_?cpm (lr|f)",
    r"(t|stat) p_?val(ue)?",
    r"nucleotide_title gi",
)
"""Neighbouring columns that describe genes. On their own, `Start`, `T` or `B` can name samples."""

UNITS = {
    "counts": r"unstranded|expected_counts?|est_counts|(num|total.gene.)?reads|(raw[._ ]?)?(read[._ ]?)?counts?",
    "tpm": r"tpm(_unstranded)?|abundance",
    "fpkm": r"[fr]pkm(_unstranded)?",
    "cpm": r"cpm",
    "normalized": r"normali[sz]ed(([._ ]read)?[._ ]?counts?)?|norm[._ ]?counts?|tmm",
    "log": r"vst|rlog|log2",
    "scaled_estimate": r"scaled_estimate",
    "fpkm_uq": r"fpkm_uq(_unstranded)?",
    "stranded_first": r"stranded_first",
    "stranded_second": r"stranded_second",
}
"""Words for a sample's unit, alone or beside its name as in `liver_TPM`, the best for `.X` first."""

SUMMARIES = {
    "mean": r"means?|avg|average",
    "length": r"(eff(ective)?[._ ]?)?lengths?",
    "statistic": r"sd|sem?|std|var|median|stat|score|rank|l?fc|fdr|id|disp"
    r"|^(min(imum)?|max(imum)?|mad|iqr|b?cv|range|skewness|kurtosis|total|maxcooks|amean|pp[de]e)%?$",
    "doubtful": r"^(p|q|prob(ability)?|coef|effect(.size)?|estimate|weight|ratio|corr(elation)?|chisq|deviance|sigma"
    r"|entropy|gini|specificity|auc|ranking|(n|num)[._ ]?(obs|cells|samples|detected)|percent|gc(.?(pct|%))?|len"
    r"|(size.)?(bp|kb)|size|position|tss|index|version|hgnc|omim|cluster|#)$",
}
"""Words that mark a summary of samples, as in `liver_sd`. They can also name samples, the last kind most easily."""

RESCALED = r"norm|scaled|corrected|adj(usted)?"
"""Beside the name of a sample that has a column of its own, these words may mark a copy of it."""

STAR_COLUMNS = ("unstranded", "stranded_first", "stranded_second")
"""STAR writes no header."""

SAMPLE_TRAITS = (
    r"(sample_)?(group|condition|class|batch|rep(licate)?|time(_?point)?|age|sex|gender|rin|bmi)"
    r"|(size|norm)_?factors?|(total|n)_?(counts?|reads|cells)"
)
"""What a table may say of its samples in numbers, beside their genes or cell types."""

SUMMARY_ROWS = (
    r"(?i:(__|X__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(grand )?totals?:?|sum|mean|average|lib(rary)?.?size|"
    + SAMPLE_TRAITS.replace("_", "[._ ]")
    + ")"
)
"""Rows that are not genes: HTSeq's, STAR's and a spreadsheet's."""

FIT_COLUMNS = (
    r"(\w+_)?((pearson|spearman)_?(r|rho|corr?)?|correlation|rmse|r_?squared?|gof|absolute_score\w*"
    r"|(immune|stromal?|microenvironment|estimate|cytotoxicity|infiltration)_?score)(_\w+)?"
    r"|corr?|(adj_)?r_?2|residuals?|[ab]ic|(grand_)?total|sum"
)
"""What CIBERSORTx, xCell and others write beside the fractions."""

FRACTION_COLUMN = r"(cell_|estimated_)?(frac(tion)?|prop(ortion)?|percent(age)?|pct|freq(uency)?)s?"
"""The values of a long table of fractions."""

ERROR_BARS = r"sd|sem?|std|var|(ci[._ ]?)?(lower|upper)|ci"
"""Beside the name of a cell type that has a column of its own, these words mark its uncertainty."""

TYPE_COLUMN = r"cell_?(types?|populations?)|celltypes?"
SAMPLE_COLUMN = r"(input_)?samples?(_?(id|name))?|mixtures?"
DONOR_COLUMN = r"(patient|donor|subject|specimen|individual|run|library)(_?(id|name|identifier))?"
SUBJECT_COLUMN = rf"{DONOR_COLUMN}|(samples?|cluster|cell_?type)(_?(id|name|identifier))?"
"""Columns that say whose value a row of a long table holds, even where they hold numbers."""

TYPE_NAMES = (
    r"t|b|(\w+_)?(cells?|\w+(cyte|phil|phage|blast|glia|thelial|thelium)s?|[tb]_?cells?|nk|cd[48]\w*|tregs?|[mp]?dcs?"
    r"|mono|neurons?|dendritic|plasma|mast|cafs?|myeloid|lymphoid|stromal?|malignant|acinar|ductal|purity)(_\w+)?"
)
GENE_NAMES = re.compile(
    r"\n(ENS[A-Z]*G\d{11}|(ACTB|GAPDH|B2M|EEF1A1|RP[LS]\d+|PTPRC|CD3[DEG]|CD79A|LYZ|MS4A1|NKG7|COL1A1)(?=[\n|]| \())",
    re.IGNORECASE,
)
"""Names that show which way round a table is."""

SAMPLE_FILES = (
    "*star_gene_counts.tsv*",
    "*ReadsPerGene.out.tab*",
    "*.genes.results*",
    "*quant.genes.sf*",
    "*quant.sf*",
    "*abundance.tsv*",
)
"""Files that are picked out of a program's output folder, at any depth."""

OTHER_FORMATS = {
    (b"<!", b"<?", b"<ht", b"<HT", b"<table"): "a web page, as a failed download or some exports leave",
    (b"version https://git-lfs",): "Git LFS's stand-in for a file that was not downloaded",
    (b"%%MatrixMarket",): "a matrix without names, for `scanpy.read_mtx`",
    (b"\x89HDF",): "an HDF5 file",
    (b"PAR1", b"ARROW1"): "a Parquet or Feather file, for pandas to read",
    (b"%PDF",): "a PDF",
}
"""How files begin that are mistaken for tables."""

SIDE_FILES = re.compile(
    r"(\.|~\$|readme|manifest|md5).*|.*\.(summary|log|parcel|md|json|bam|bai|pdf|html)", re.IGNORECASE
)
"""The files in a folder that hold no counts."""

FILE_ENDING = re.compile(
    r"([._-]?(ReadsPerGene\.out\.tab|Aligned(\.sortedByCoord)?\.out|rna_seq\.augmented_star_gene_counts)"
    r"|(^|[._-])(quant(\.genes)?\.sf|abundance|htseq|(feature)?counts?|sorted|markdup)"
    r"|\.((genes|isoforms)\.results|rsem|"
    r"txt|[ct]sv|tab|out|gct|xlsx?|rds|h5ad|[bs]am|cram|gz|bz2|xz|zip))+$",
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


def is_a(name: str, pattern: str) -> bool:
    """Whether a column name fits a pattern."""
    return bool(re.fullmatch(pattern, folded(name)))


def are_variants(names: Collection[str], words: str) -> list[bool]:
    """Mark the names that only put one of these words before or after another name, as `liver_sd` does."""
    affix, known = re.compile(rf"^({words})[._ ]|[._ ]({words})$", re.IGNORECASE), set(names)
    return [(stem := affix.sub("", name)) != name and stem in known for name in names]


def describing_genes(names: Sequence[str]) -> set[int]:
    """Return the positions of the columns whose names, or whose neighbours' names, say that they are no samples."""
    # Samples and cell types may be called `X`.
    found = {i for i, name in enumerate(names) if role(name, GENE_COLUMNS | ANNOTATION_COLUMNS) not in {None, "name"}}
    line = " ".join(map(folded, names))
    for run in (run for pattern in ANNOTATION_RUNS for run in re.finditer(rf"\b{pattern}\b", line)):
        found.update(range(line.count(" ", 0, run.start()), line.count(" ", 0, run.end()) + 1))
    return found


def has_genes_in_columns(rows: pd.Index, columns: pd.Index, corner: str = "gene") -> bool:
    """Whether the rows have no name that only genes have, and the columns have some, or far outnumber them."""
    n_genes = len(GENE_NAMES.findall("\n".join(["", *columns, ""])))
    is_wide = len(columns) > max(100, 5 * len(rows)) and (corner.lower() == "id" or not role(corner, GENE_COLUMNS))
    has_genes = is_wide or n_genes >= (2 if len(columns) > len(rows) else 5)
    return has_genes and not GENE_NAMES.search("\n".join(["", *rows, ""]))
