"""Which method should I trust, and what is in each sample?

The cells are real: blood cells that ship inside scanpy. The bulk samples are simulated from them, with noise.
"""

from pathlib import Path

import backdecon as bd

mdata = bd.datasets.pbmc_mixtures(delta=0.7)
bd.tl.backward(mdata, "cell_type", subtype_key="subtype")

ranking = bd.get.scores(mdata).query("table == 'reference'")
print(ranking[["model", "bic", "distance", "tied_with_best", "accuracy"]].round(2).to_string(index=False))
print(bd.get.proportions(mdata).head().round(2))

figures = Path("figures")
figures.mkdir(exist_ok=True)
bd.pl.scores(mdata, table="reference", show=False, save=figures / "scores.png")
bd.pl.proportions(mdata, groupby="subtype", show=False, save=figures / "proportions.png")
bd.pl.assignments(mdata, show=False, save=figures / "assignments.png")
bd.io.write_report(mdata, figures / "report.html")
print(f"The plots and the report are in {figures}/")
