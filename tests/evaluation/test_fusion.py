"""fuse gives each system's weight to that system's scores, in whatever order the files come."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import SCORE, read_scores, write
from speakerlib.recognition.provenance import provenance_of


def write_scores(paths, seed, scales=(1, 1), target_share=0.2, count=2000):
    """Two other toolkits' scores of the same trials. Each seed gives other trials."""
    random = np.random.default_rng(seed)
    is_target = random.random(count) < target_share
    pairs = [f"m{seed}-{number % 20} u{number}" for number in range(count)]
    write(
        "trials", "".join(f"{pair} {'non' * (not label)}target\n" for pair, label in zip(pairs, is_target, strict=True))
    )
    for path, scale in zip(paths, scales, strict=True):
        scores = scale * (random.normal(size=count) + 3 * is_target)
        write(path, "".join(f"{pair} {score:.5f}\n" for pair, score in zip(pairs, scores, strict=True)))


def fused(cli, first, second):
    cli(f"fuse calibration=fusion.json scores={first} scores={second} out=llr")
    return read_scores("llr")


@pytest.mark.parametrize("layout", ["{part}/{system}", "{system}/{part}.scores", "{system}_{part}.txt"])
def test_names_mend_the_order_of_systems_that_score_alike(cli, layout):
    dev, test = ([layout.format(part=part, system=system) for system in ("plda", "cos")] for part in ("dev", "eval"))
    write_scores(dev, seed=0)
    cli(f"calibrate scores={dev[0]} scores={dev[1]} trials=trials out=fusion.json")
    write_scores(test, seed=1)
    assert fused(cli, *test) == fused(cli, *reversed(test))


def test_copies_are_known_by_their_content(cli):
    write_scores(["a", "b"], seed=0)
    cli("calibrate scores=a scores=b trials=trials out=fusion.json")
    assert fused(cli, shutil.copy("b", "x"), shutil.copy("a", "y")) == fused(cli, "a", "b")


@pytest.mark.parametrize("target_share", [0.01, 0.5])
@pytest.mark.parametrize(("names", "scale"), [(["x", "y"], 1.5), (["x", "y"], 20), (["b", "a"], 20)])
def test_the_scores_show_a_wrong_order_that_the_names_do_not(cli, target_share, names, scale):
    write_scores(["dev/a", "dev/b"], seed=0, scales=(1, scale))
    cli("calibrate scores=dev/a scores=dev/b trials=trials out=fusion.json")
    write_scores(names, seed=1, scales=(1, scale), target_share=target_share)
    cli(f"fuse calibration=fusion.json scores={names[1]} scores={names[0]} out=llr", fails="wrong order")
    assert len(fused(cli, shutil.copy(names[0], "first"), shutil.copy(names[1], "second"))) == 2000


def test_records_of_the_system_outweigh_names(world, cli):
    cli(SCORE, "out=a")
    if not provenance_of(Path("a")):
        pytest.skip("this file system has no extended attributes")
    cli(SCORE, "scorer=linear", "out=b")
    cli("calibrate scores=a scores=b trials=trials out=fusion.json")
    expected = fused(cli, "a", "b")
    write("trials", "s00 s01-t0\n")
    cli(SCORE, "out=b")
    cli(SCORE, "scorer=linear", "out=a")
    assert fused(cli, "a", "b") == {("s00", "s01-t0"): pytest.approx(expected["s00", "s01-t0"], abs=1e-3)}
    cli(SCORE, "scorer=mllr", "out=a")
    cli("fuse calibration=fusion.json scores=b scores=a out=llr", fails=["scorer=mllr", "scorer=linear"])


def test_a_calibration_of_version_0_2_takes_the_files_as_they_come(cli):
    write("fusion.json", json.dumps({"weights": [2.0, 0.5], "offset": 1.0}))
    assert fused(cli, write("a", "m u 1\n"), write("b", "m u 4\n")) == {("m", "u"): 5}
