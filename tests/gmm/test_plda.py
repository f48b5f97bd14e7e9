import numpy as np
from scipy.linalg import subspace_angles

from helpers import write
from speakerlib.gmm.plda import Scatter, fit_lda, fit_plda
from speakerlib.kaldi.plda import plda_bytes


def planted(speakers, dim=6, rank=2):
    """Vectors whose speakers differ only along `voices`, their labels, and the covariance within speakers."""
    random = np.random.default_rng(0)
    voices = random.normal(0, 2, (rank, dim))
    mixing = np.eye(dim) + random.normal(0, 0.3, (dim, dim))
    labels = np.repeat(np.arange(speakers), random.integers(1, 9, speakers))
    vectors = (random.normal(size=(speakers, rank)) @ voices)[labels] + random.normal(size=(len(labels), dim)) @ mixing
    return vectors + 3, labels, voices, mixing.T @ mixing


def test_each_step_raises_the_likelihood():
    vectors, labels, _, _ = planted(100)
    scatter = Scatter.of(vectors, labels)
    likelihoods = [fit_plda(scatter, steps).log_likelihood(scatter) for steps in range(6)]
    assert (np.diff(likelihoods) > 0).all()


def test_plda_and_lda_recover_the_planted_subspace():
    vectors, labels, voices, within = planted(3000)
    scatter = Scatter.of(vectors, labels)
    plda = fit_plda(scatter, 30)
    axes = np.linalg.inv(plda.transform)
    assert np.degrees(subspace_angles(axes[:, :2], voices.T)).max() < 2
    assert plda.psi[2] < 0.02 * plda.psi[1]
    np.testing.assert_allclose(axes @ axes.T, within, atol=0.1)
    assert np.degrees(subspace_angles(fit_lda(scatter, 2).T, np.linalg.solve(within, voices.T))).max() < 3


def test_scores_equal_those_of_kaldi(kaldi):
    vectors, labels, _, _ = planted(50)
    plda = fit_plda(Scatter.of(vectors, labels))
    models = vectors[:3]
    tests = vectors[3:9]
    counts = np.array([1, 4, 30])
    write("plda", plda_bytes(plda.mean, plda.transform, plda.psi))
    for name, rows in (("models", models), ("tests", tests)):
        write(name, "".join(f"{i} [ {' '.join(map(str, row))} ]\n" for i, row in enumerate(rows)))
    write("counts", "".join(f"{i} {count}\n" for i, count in enumerate(counts)))
    write("trials", "".join(f"{model} {test}\n" for test in range(6) for model in range(3)))
    for share in (0, 0.2):
        kaldi(f"ivector-copy-plda --smoothing={share} plda smoothed")
        kaldi("ivector-plda-scoring --num-utts=ark:counts smoothed ark:models ark:tests trials scores")
        ours = plda.smoothed(share).test_rows(tests) @ plda.smoothed(share).model_rows(models, counts).T
        np.testing.assert_allclose(ours.ravel(), np.loadtxt("scores")[:, 2], rtol=1e-4, atol=1e-4)
