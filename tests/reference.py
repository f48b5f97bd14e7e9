"""The formulas in plain float64, written for clarity alone."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm


def log_joint(ubm, frames, means=None):
    means = ubm.means if means is None else means
    residuals = frames.astype(float)[:, None] - means
    return np.log(ubm.weights) - 0.5 * (np.log(2 * np.pi * ubm.variances) + residuals**2 / ubm.variances).sum(axis=2)


def top(joint, count):
    return np.argsort(-joint, axis=1, kind="stable")[:, :count]


def cell_distances(tables, frames):
    mean, scales = tables["scaling"].astype(float)
    return np.linalg.norm(((frames - mean) * scales)[:, None] - tables["centres"][:, :-1], axis=2)


def top_listed(joint, lists, count):
    """The best of each frame's listed components, and their log posteriors."""
    components = np.take_along_axis(lists, top(np.take_along_axis(joint, lists, 1), count), 1)
    best = np.take_along_axis(joint, components, 1)
    return components, best - logsumexp(best, axis=1, keepdims=True)


def statistics(ubm, frames, top_c=None):
    joint = log_joint(ubm, frames)
    if top_c:
        kept = np.full_like(joint, -np.inf)
        np.put_along_axis(kept, top(joint, top_c), np.take_along_axis(joint, top(joint, top_c), 1), 1)
        joint = kept
    posteriors = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    return posteriors.sum(axis=0), posteriors.T @ frames


def map_means(ubm, frames, relevance=16):
    counts, sums = statistics(ubm, frames)
    return (sums + relevance * ubm.means) / (counts[:, None] + relevance)


def top_c_ratio(speaker, background, top_c):
    chosen = top(background, top_c)
    return np.mean(
        logsumexp(np.take_along_axis(speaker, chosen, 1), 1) - logsumexp(np.take_along_axis(background, chosen, 1), 1)
    )


def gmm_score(ubm, means, frames, top_c=5):
    return top_c_ratio(log_joint(ubm, frames, means), log_joint(ubm, frames), top_c)


def linear_score(ubm, means, frames, top_c=5):
    counts, sums = statistics(ubm, frames, top_c)
    a, b = (means - ubm.means) / ubm.variances, -0.5 * ((means**2 - ubm.means**2) / ubm.variances).sum(axis=1)
    return ((a * sums).sum() + b @ counts) / len(frames)


def g_and_k(ubm, counts, sums):
    extended = np.column_stack([np.ones(ubm.size), ubm.means])
    g = np.einsum("ji,ja,jb->iab", counts[:, None] / ubm.variances, extended, extended)
    return g, (sums / ubm.variances).T @ extended


def mllr_transform(ubm, frames, prior_frames):
    counts, sums = statistics(ubm, frames)
    prior = prior_frames * ubm.weights
    g, k = g_and_k(ubm, counts + prior, sums + prior[:, None] * ubm.means)
    return np.array([np.linalg.solve(g_i, k_i) for g_i, k_i in zip(g, k, strict=True)])


def mllr_score(ubm, transform, frames, top_c=5):
    g, k = g_and_k(ubm, *statistics(ubm, frames, top_c))

    def q(w):
        return (w * k).sum() - 0.5 * np.einsum("ia,iab,ib->", w, g, w)

    return (q(transform) - q(np.eye(ubm.dim, ubm.dim + 1, 1))) / len(frames)


def discrete_log_joint(ubm, means, thresholds, frames, dims=None):
    """log weight + the log mass of each frame's cell, over these dimensions."""
    joint = np.tile(np.log(ubm.weights), (len(frames), 1))
    for d in range(ubm.dim) if dims is None else dims:
        edges = np.array([-np.inf, *thresholds[d][np.isfinite(thresholds[d])], np.inf])
        cells = np.searchsorted(edges, frames[:, d]) - 1
        upper, lower = (norm.cdf(edges[cells + side, None], means[:, d], ubm.deviations[:, d]) for side in (1, 0))
        joint += np.log(np.maximum(upper - lower, 1e-13))
    return joint


def dmm_score(ubm, means, thresholds, frames, top_c=5):
    return top_c_ratio(*(discrete_log_joint(ubm, m, thresholds, frames) for m in (means, ubm.means)), top_c)


def hddm_score(ubm, means, thresholds, frames, streams):
    return sum(
        top_c_ratio(*(discrete_log_joint(ubm, m, thresholds, frames, dims) for m in (means, ubm.means)), ubm.size)
        for dims in streams
    )
