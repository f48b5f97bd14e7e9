"""Tables 3 and 4 and Figure 1 of Ye, Mak and Mak, "Fast GMM Computation for Speaker Verification Using Scalar
Quantization and Discrete Densities", beside the paper's own figures.
"""

from collections.abc import Sequence

from speakerlib.pipeline.experiment import Experiment
from speakerlib.reporting.plots import line_plot
from speakerlib.reporting.report import Section
from speakerlib.reporting.tables import Metrics, Table

# Gaussians -> EER and seconds of the GMM, then of HDDM-i, on NIST 2002.
_TABLE_3 = {
    2048: (11.94, 12901, 13.18, 105.4),
    1024: (11.84, 6488.7, 12.97, 97.96),
    512: (11.43, 3278.9, 13.23, 107.0),
    256: (11.88, 1674.2, 13.71, 99.28),
    128: (12.37, 868.75, 13.62, 105.1),
    64: (13.20, 466.35, 14.62, 97.70),
}
# At 512 Gaussians: EER, minDCF and seconds.
_TABLE_4 = {
    "gmm": (11.43, "-", 3278.9),
    "dmm_a": (14.62, 0.0601, 1867.5),
    "dmm_b": (11.75, 0.0522, 1883.4),
    "dmm_c": (11.55, 0.0528, 2160.0),
    "dmm_d": (11.49, 0.0536, 3943.3),
}
_MEASURES = ["EER %", "raw minDCF", "s", "MiB"]
_SCALES = "The raw minDCF is on the paper's scale. The minDCF of the results is that over the cost of a fixed answer."


def _cells(metrics: Metrics) -> list[str]:
    """Returns the `_MEASURES`. The paper does not normalise its cost."""
    scale = min(metrics["c_miss"] * metrics["p_target"], metrics["c_fa"] * (1 - metrics["p_target"]))
    return [
        f"{metrics['eer_percent']:.2f}",
        f"{scale * metrics['min_dcf']:.4f}",
        f"{metrics['seconds']:.2f}",
        f"{metrics['model_bytes'] / 2**20:.1f}",
    ]


def sections(experiment: Experiment, results: Sequence[Metrics]) -> list[Section]:
    found = {(row.system.name, m["num_gauss"]): m for row, m in zip(experiment.rows, results, strict=True)}
    table_3 = [
        [str(size), *_cells(found["gmm", size]), *_cells(found["hddm_i", size]), *map(str, paper)]
        for size, paper in _TABLE_3.items()
        if ("gmm", size) in found and ("hddm_i", size) in found
    ]
    header = ["Gaussians", *(f"{name} {measure}" for name in ("GMM", "HDDM") for measure in _MEASURES)]
    header += [f"paper {name} {measure}" for name in ("GMM", "HDDM") for measure in ("EER %", "s")]
    table_4 = [
        [name, *_cells(found[name, 512]), *map(str, paper)] for name, paper in _TABLE_4.items() if (name, 512) in found
    ]
    families = {
        name: [m for (scorer, _), m in found.items() if scorer == name]
        for name in ("gmm", "dmm_c", "hddmm_a", "hddmm_b")
    }
    families["hddm_a to hddm_i"] = [
        m for (scorer, size), m in sorted(found.items()) if scorer[:5] == "hddm_" and size == 1024
    ]
    ours = {
        name: ([m["seconds"] for m in group], [m["eer_percent"] for m in group])
        for name, group in families.items()
        if group
    }
    columns = list(zip(*_TABLE_3.values(), strict=True))
    theirs = {"GMM": (columns[1], columns[0]), "HDDM-i": (columns[3], columns[2])}
    figures = [
        line_plot(title, "Seconds", "EER (%)", curves, log_x=True)
        for title, curves in (("LibriSpeech", ours), ("The paper's Table 3, on NIST 2002", theirs))
        if curves
    ]
    return [
        Section("Table 3: GMMs and their HDDMs", Table(header, table_3), text=_SCALES, name="table3"),
        Section(
            "Table 4: DMMs of 512 Gaussians",
            Table(["model", *_MEASURES, "paper EER %", "paper raw minDCF", "paper s"], table_4),
            name="table4",
        ),
        Section("Figure 1: error against time", figures=figures, name="figure1"),
    ]
