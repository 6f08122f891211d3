"""Only samples become samples, however a table is laid out."""

import logging

import numpy as np
import pandas as pd
import pytest

import backdecon as bd

GENES = ["CD3E", "LYZ", "MS4A1", "NKG7", "ACTB", "PPBP"]
COUNTS = pd.DataFrame({"ctl": range(11, 17), "drug": range(0, 351, 70)}, pd.Index(GENES, name="gene"))
SIGNED = [2.5, 1.5, 0.5, -0.5, -1.5, -2.5]
LONG = COUNTS.reset_index().melt("gene", var_name="sample", value_name="count")


@pytest.fixture
def read(tmp_path):
    def read(table, reader=bd.io.read_bulk, **options):
        (tmp_path / "ctl.csv").write_text(table if isinstance(table, str) else table.to_csv())
        return reader(tmp_path / "ctl.csv", **options)

    return read


def beside(names, values=0.25):
    return pd.DataFrame(dict.fromkeys(names.split(","), values), COUNTS.index)


def assert_is(bulk, table=COUNTS):
    assert (list(bulk.obs_names), list(bulk.var_names)) == (list(table.columns), list(table.index))
    np.testing.assert_allclose(bulk.X, table.T)


@pytest.mark.parametrize(
    "names",
    [
        "baseMean,log2FoldChange,lfcSE,stat,pvalue,padj",
        "logFC,AveExpr,t,P.Value,adj.P.Val,B",
        "logFC,logCPM,F,PValue,FDR",
        "logFC,logCPM,LR,PValue,FDR",
        "drug_vs_ctl.log2FC,drug_vs_ctl.padj,drug_vs_ctl.stat",
        "log2(fold_change),test_stat,p_value,q_value",
        "mean,sd,var,median,cv",
        "mean_ctl,sd_ctl,mean_drug,sd_drug",
        "variance,dispersion,meanTPM_stdev,meanExpression,baseVar",
        "gene_length,tx_len,percentage_gc",
        "Chr,Start,End,Strand,Length",
        "seqnames,start,end,width",
        "Length.1,Length.2,Length_x,chr_name,Copies",
        "logFC,CI.L,CI.R,AveExpr,t,P.Value,adj.P.Val,B,significant",
        "Gene start (bp),Gene end (bp),Transcript length (including UTRs and CDS)",
    ],
)
def test_statistics_are_set_aside(read, names):
    for parts in ([beside(names), COUNTS], [COUNTS, beside(names)]):
        table = pd.concat(parts, axis=1)
        assert_is(read(table))
        assert list(read(table, bd.io.read_signature)) == ["ctl", "drug"]


@pytest.mark.parametrize(
    "names",
    [
        "Start,End",
        "T,B",
        "N,T",
        "P,Q",
        "FDR_1,LFC_2",
        "average_1,average_2",
        "F,M",
        "SD_1,SD_2",
        "Reference,Test",
        "RAW_1,Total_RNA",
        "P1_norm,P1_tum",
        "Stat3,X",
    ],
)
@pytest.mark.parametrize("annotations", ["Length", "Chr,Start,End,Strand,Length"])
def test_samples_may_have_the_names_of_annotations(read, names, annotations):
    table = COUNTS.set_axis(names.split(","), axis=1)
    assert_is(read(pd.concat([beside(annotations, 900), table], axis=1)), table)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sd", range(6)),
        ("ctl_var", range(6)),
        ("Total", range(6)),
        ("CPM", 1),
        ("size", range(6)),
        ("norm.ctl", range(6)),
        ("wald", SIGNED),
        ("shrunk", np.abs(SIGNED)),
    ],
)
def test_a_column_in_doubt_is_named_and_samples_settles_it(read, name, values):
    table = COUNTS.assign(**{name: values})
    with pytest.raises(ValueError, match=f"ctl.csv.*'{name}' may hold.*samples="):
        read(table)
    with pytest.raises(ValueError, match=f"'{name}' may hold.*types="):
        read(table, bd.io.read_signature)
    assert_is(read(table, samples=["drug", "ctl"]), COUNTS[["drug", "ctl"]])
    assert_is(read(table, samples=table.columns), table)
    assert list(read(table, bd.io.read_signature, types=["ctl", "drug"])) == ["ctl", "drug"]


def test_a_start_apart_from_its_chromosome_is_in_doubt(read):
    with pytest.raises(ValueError, match="'Start', 'End' may hold"):
        read(COUNTS.set_axis(["Start", "End"], axis=1).assign(Mid=3, chr="X"))


def test_a_sum_of_the_samples_is_set_aside(read):
    assert_is(read(COUNTS.assign(Total=COUNTS.sum(axis=1))))


def cohort(seed=0, n_samples=4):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(3, 2.5, (200, 1)) * rng.lognormal(0, 0.3, (200, n_samples)))
    return pd.DataFrame(counts, [f"G{i}" for i in range(200)]).add_prefix("s")


@pytest.mark.parametrize("n_samples", [4, 70])
@pytest.mark.parametrize("summary", ["sum", "mean", "median", "max", "std", "var"])
def test_a_summary_of_any_name_is_found(read, summary, n_samples):
    table = cohort(n_samples=n_samples)
    with pytest.raises(ValueError, match="columns 'Gesamt' may hold"):
        read(table.assign(Gesamt=table.agg(summary, axis=1).round()))


def test_lengths_are_found_where_faint_genes_were_removed(read):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.poisson(rng.lognormal(6, 1.2, (400, 1)), (400, 4)), columns=list("abcd"))
    with pytest.raises(ValueError, match="columns 'e' may hold"):
        read(table.assign(e=rng.integers(300, 9000, 400)).add_prefix("G", axis=0))


def test_a_sample_named_like_a_statistic_does_not_vanish_beside_one(read):
    with pytest.raises(ValueError, match="'GC' may hold"):
        read(COUNTS.assign(GC=range(6), padj=0.5))


def test_means_of_groups_beside_a_test_are_set_aside(read):
    table = cohort()
    means = {"ctl": table[["s0", "s1"]].mean(axis=1), "drug": table[["s2", "s3"]].mean(axis=1)}
    assert_is(read(table.assign(**means, padj=0.5)), table)


@pytest.mark.parametrize("seed", range(5))
def test_simulated_mixtures_are_no_means(read, seed):
    shares = np.random.default_rng(seed).dirichlet([1, 1], 40)
    table = (cohort(seed, 2) @ pd.DataFrame(shares.T, ["s0", "s1"]).add_prefix("m")).round()
    assert_is(read(table), table)


@pytest.mark.parametrize("name", ["Total reads", "sizeFactor", "group", "Gesamt"])
def test_a_row_about_the_samples_is_no_gene(read, name):
    table = cohort()
    row = table.sum() if name in {"Total reads", "Gesamt"} else pd.Series([1, 1, 2, 2], table.columns)
    given = pd.concat([table, row.to_frame(name).T])
    for bulk in (read(given), read(given.T)):
        assert_is(bulk, table)
        assert list(bulk.obs[name]) == list(row)


@pytest.mark.parametrize("corner", [None, "sample_id"])
def test_a_far_wider_table_has_its_samples_in_rows(read, corner):
    table = cohort().set_axis([str(7 * i + 1) for i in range(200)]) if corner else cohort()
    assert_is(read(table.T.rename_axis(corner)), table)
    assert_is(read(table.T.rename_axis("gene")), table.T)


@pytest.mark.parametrize("template", ["Sigma.{}", "{}_pct", "{} spread"])
def test_a_second_column_for_each_type_is_in_doubt(read, template):
    first = cohort().set_axis(["T", "B", "NK", "Mono"], axis=1)
    with pytest.raises(ValueError, match=f"'{template.format('T')}'.* may hold"):
        read(first.join((first**2).rename(columns=template.format)), bd.io.read_signature)
    subsets = first.set_axis(["T", "T reg", "B", "B reg"], axis=1)
    assert list(read(subsets, bd.io.read_signature)) == list(subsets)


@pytest.mark.parametrize("kind", ["length", "position", "p-value", "flag", "failed sample"])
def test_a_column_of_any_name_is_judged_by_its_numbers(read, kind):
    rng = np.random.default_rng(0)
    means = rng.lognormal(1, 3, (400, 1))
    table = pd.DataFrame(rng.poisson(means, (400, 4)), [f"G{i}" for i in range(400)], list("abcd"))
    columns = {"length": rng.integers(300, 9000, 400), "position": np.arange(1, 401), "p-value": rng.random(400)}
    columns["flag"] = rng.integers(2, size=400)
    table["e"] = columns.get(kind, rng.poisson(means[:, 0] / 1000 + 0.1))
    if kind in columns:
        with pytest.raises(ValueError, match="columns 'e' may hold"):
            read(table)
    else:
        assert_is(read(table), table)


def test_samples_finds_rows_and_names_what_is_absent(read):
    table = COUNTS.rename(index=lambda gene: f"my{gene}")
    assert_is(read(table.T, samples=["ctl", "drug"]), table)
    assert_is(read(table.T, samples="rows"), table)
    assert_is(read(COUNTS.assign(Length=5, junk="1;2"), samples=["ctl", "Length"]), COUNTS[["ctl"]].assign(Length=5))
    with pytest.raises(ValueError, match="`samples` names 'drgu'"):
        read(COUNTS, samples=["ctl", "drgu"])


def test_genes_in_columns_are_recognised(read):
    table = pd.concat([COUNTS, COUNTS[:3].set_axis(["MAX", "CPM", "GC"])])
    assert_is(read(table.T), table)
    pd.testing.assert_frame_equal(read(table.T, bd.io.read_signature), table.astype(float))


def test_the_log_lists_what_was_taken(read, caplog):
    with caplog.at_level(logging.INFO, "backdecon"):
        read(COUNTS.assign(padj=0.5))
    assert "2 samples ('ctl', 'drug')" in caplog.text
    assert "Set aside in .var and .obs: 'padj'" in caplog.text


def test_a_word_that_fills_most_of_a_sample_is_named(read):
    with pytest.raises(ValueError, match=r"'n\.d\.'"):
        read(COUNTS.assign(low=["n.d."] * 5 + ["3"]))


def test_cufflinks(read):
    samples = [beside(f"{name}_conf_lo,{name}_conf_hi").assign(**{f"{name}_status": "OK"}) for name in COUNTS]
    table = pd.concat([beside("class_code,length,coverage", "-"), COUNTS.add_suffix("_FPKM"), *samples], axis=1)
    bulk = read(table.assign(gene_short_name=GENES).rename_axis("tracking_id"))
    assert_is(bulk)
    assert list(bulk.var["symbol"]) == GENES


def test_tximport(read):
    parts = [(COUNTS / 2).add_prefix("abundance."), COUNTS.add_prefix("counts."), beside("length.ctl,length.drug", 900)]
    bulk = read(pd.concat(parts, axis=1).assign(countsFromAbundance="no"))
    assert_is(bulk)
    np.testing.assert_array_equal(bulk.layers["tpm"], COUNTS.T / 2)
    assert list(bulk.var["length"]) == [900] * 6


def test_rsem_with_posterior_estimates(read):
    others = beside("TPM,FPKM,posterior_mean_count,pme_TPM,TPM_ci_lower_bound,TPM_coefficient_of_quartile_variation")
    assert_is(read(others.assign(expected_count=COUNTS["ctl"])), COUNTS[["ctl"]])


def test_a_signature_of_means_and_variances(read):
    table = pd.concat([COUNTS.add_suffix("_mean"), beside("ctl_var,drug_var")], axis=1)
    pd.testing.assert_frame_equal(read(table, bd.io.read_signature), COUNTS.rename_axis(None).astype(float))


def test_a_frame_in_memory_follows_the_same_rules(cells, bulk):
    table = bulk.to_df().T
    long = table.rename_axis("gene").reset_index().melt("gene", var_name="sample")
    for given in (table.assign(baseMean=5.5, stat=1.0, padj=0.1), long):
        assert_is(bd.pp.combine(cells, given)["bulk"], table)
    with pytest.raises(ValueError, match="'wald' may hold"):
        bd.pp.combine(cells, table.assign(wald=np.linspace(-3, 3, len(table))))


class TestLongTables:
    @pytest.mark.parametrize(
        "text",
        [
            LONG[["sample", "gene", "count"]].to_csv(index=False),
            LONG[["count", "sample", "gene"]].to_csv(index=False),
            LONG.set_axis(np.arange(12) * 3).to_csv(),
            LONG.set_axis(["Var1", "Var2", "value"], axis=1).to_csv(),
            LONG.sort_values("gene", key=lambda genes: genes.map(GENES.index), kind="stable").to_csv(index=False),
            LONG.assign(TPM=LONG["count"] / 2, age=[41] * 6 + [35] * 6, Length=900).to_csv(index=False),
            LONG.rename(columns={"count": "value"}).assign(sd=np.arange(12) / 7).to_csv(index=False),
            LONG.rename(columns={"count": "raw_read_count"}).assign(normalized_read_count=0.5 + np.arange(12)).to_csv(),
            LONG.to_csv(index=False, header=False),
            LONG.rename(columns={"sample": "library"}).assign(batch="one").to_csv(index=False),
        ],
        ids=range(10),
    )
    def test_each_sample_gets_a_row(self, read, text):
        assert_is(read(text))

    def test_other_columns_follow_the_samples_and_the_genes(self, read):
        table = LONG.assign(TPM=LONG["count"] / 2, age=[41] * 6 + [35] * 6, sample=[7] * 6 + [3] * 6, Length=900)
        bulk = read(table.to_csv(index=False))
        assert bulk.obs["age"].to_dict() == {"7": 41, "3": 35}
        assert list(bulk.var["length"]) == [900] * 6
        np.testing.assert_array_equal(bulk.layers["tpm"], COUNTS.T / 2)

    def test_an_absent_row_is_a_gap_and_never_zero(self, read):
        with pytest.warns(UserWarning, match="'drug' for 'PPBP'"):
            assert np.isnan(read(LONG[:-1].to_csv(index=False)).X[1, -1])

    def test_replicates_without_a_name_are_not_summed(self, read):
        table = pd.concat([LONG.assign(replicate=1), LONG.assign(replicate=2)]).rename(columns={"sample": "group"})
        with pytest.raises(ValueError, match=r"long table.*'group'"):
            read(table.to_csv(index=False))

    def test_samples_that_are_numbered_in_a_column_of_any_name(self, read):
        table = LONG.assign(sample=[7] * 6 + [3] * 6).set_axis(["gene", "time", "value"], axis=1)
        assert_is(read(table.to_csv(index=False)), COUNTS.set_axis(["7", "3"], axis=1))

    def test_stacked_samples_are_not_summed(self, read):
        with pytest.raises(ValueError, match="stacked"):
            read(LONG.drop(columns="sample").to_csv(index=False))

    def test_transcripts_of_one_gene_are_no_samples(self, read):
        table = pd.concat([COUNTS, COUNTS])
        assert_is(read(table.assign(transcript=[f"T{i}" for i in range(12)])), table)


class TestTwoHeaderRows:
    @pytest.mark.parametrize(
        "header",
        [
            "Hybridization REF,ctl,drug\ngene_id,normalized_count,normalized_count\n",
            "gene,ctl,drug\nunit,counts,counts\n",
            "sample,ctl,drug\ngene,,\n",
            ",counts,counts\n,ctl,drug\ngene,,\n",
        ],
    )
    def test_the_row_that_tells_samples_apart_names_them(self, read, header):
        assert_is(read(header + COUNTS.to_csv(header=False)))

    @pytest.mark.parametrize(
        "header",
        [
            "Hybridization REF,ctl,drug,ctl,drug\ngene_id,raw_count,raw_count,TPM,TPM\n",
            ",Counts,,TPM,\ngene,ctl,drug,ctl,drug\n",
        ],
    )
    def test_samples_and_units(self, read, header):
        bulk = read(header + pd.concat([COUNTS, COUNTS / 2], axis=1).to_csv(header=False))
        assert_is(bulk)
        np.testing.assert_array_equal(bulk.layers["tpm"], COUNTS.T / 2)

    def test_groups_in_merged_cells_and_replicates(self, read):
        bulk = read(",WT,,KO,\ngene,1,2,1,2\n" + pd.concat([COUNTS, COUNTS], axis=1).to_csv(header=False))
        assert list(bulk.obs_names) == ["WT_1", "WT_2", "KO_1", "KO_2"]

    @pytest.mark.parametrize("header", ["gene,ctl,drug\nage,41,35\nsex,F,M\n", "age,41,35\ngene,ctl,drug\n"])
    def test_a_row_of_ages_goes_to_obs(self, read, header):
        bulk = read(header + COUNTS.to_csv(header=False))
        assert_is(bulk)
        assert list(bulk.obs["age"]) == [41, 35]

    @pytest.mark.parametrize("header", ["gene,ctl,drug\ngroup,None,ill\n", "group,None,ill\ngene,ctl,drug\n"])
    def test_a_row_of_groups_goes_to_obs(self, read, header):
        assert read(header + COUNTS.to_csv(header=False)).obs["group"].to_dict() == {"ctl": "None", "drug": "ill"}


@pytest.mark.parametrize("name", ["beta", "F", "L"])
def test_a_column_that_is_unlike_the_samples_in_name_and_in_order_is_in_doubt(read, name):
    rng = np.random.default_rng(0)
    values = rng.lognormal(4, 2, (30, 1)) * rng.lognormal(0, 0.2, (30, 4))
    table = pd.DataFrame(values, pd.Index([f"G{i}" for i in range(30)], name="gene"), ["s1", "s2", "s3", name])
    assert_is(read(table), table)
    with pytest.raises(ValueError, match=f"the columns '{name}' may hold"):
        read(table.assign(**{name: rng.gamma(2, 3, 30)}))


@pytest.mark.parametrize(("separator", "ending", "mark"), [("|", "", "."), ("|", "", ","), (" ", "|916", ".")])
def test_bars_separate_unless_they_are_part_of_names(read, separator, ending, mark):
    table = (COUNTS + 0.25).rename(index=lambda gene: gene + ending)
    assert_is(read(table.to_csv(sep=separator, decimal=mark)), table)
