"""The steps of the report, against R's values and against their definitions."""

import io
import json

import numpy as np
import pytest
from scipy.linalg import solve_toeplitz
from scipy.spatial.distance import pdist, squareform

import gpusplit as gs
from gpusplit import analysis
from gpusplit.analysis.pam import greedy_medoids, improved_medoids, mean_silhouette
from gpusplit.analysis.space import trustworthiness
from gpusplit.simulate import posterior_like
from tests.support import close_to, shared


def runs(*texts):
    return gs.read_trees(*(io.StringIO("".join(trees)) for trees in texts))


def sticky_chain(count, seed, n_leaves=12):
    rng, trees = np.random.default_rng(seed), list(posterior_like(2000, n_leaves, moves=3))
    return [
        trees[place] for place in np.repeat(rng.permutation(2000), rng.integers(1, 6, 2000))[:count]
    ]


def test_values_from_r():
    for expected in json.loads(shared("oracle/analysis.json").read_text())["runs"]:
        trees = gs.read_trees(
            shared(f"corpus/samples/{expected['file']}"), burnin=expected["burnin"]
        )
        with gs.distance_matrix(trees) as matrix:
            medoid = analysis.medoid(matrix)
            found = analysis.mixing(matrix)._asdict() | {
                "trees": len(trees),
                "mean_distance": analysis.run_distances(matrix).mean,
                "medoid_distance_sum": medoid.total,
                "pcoa_eigenvalues": analysis.tree_space(matrix).eigenvalues.tolist(),
            }
        # Among copies of one topology, rounding decided R's choice. Ours is always the first.
        copies = trees.packed.topologies == trees.packed.topologies[expected["medoid"]]
        assert medoid.place == np.argmax(copies)
        for key in expected.keys() - {"file", "burnin", "medoid"}:
            assert found[key] == pytest.approx(expected[key], rel=1e-6), (expected["file"], key)


def naive_ess(x):
    n, x = len(x), x - x.mean()
    r = np.array([x[: n - lag] @ x[lag:] / n for lag in range(int(10 * np.log10(n)) + 1)])
    fits = [np.zeros(0)] + [solve_toeplitz(r[:k], r[1 : k + 1]) for k in range(1, len(r))]
    noise = [r[0] - fit @ r[1 : len(fit) + 1] for fit in fits]
    k = np.argmin(n * np.log(noise) + 2 * np.arange(len(fits)))
    return n * x.var(ddof=1) / (noise[k] * n / (n - k - 1) / (1 - fits[k].sum()) ** 2)


def test_ess_by_its_definition():
    trees = runs(sticky_chain(30, 1), sticky_chain(120, 2))
    d, n = squareform(gs.pdist(trees[30:])), 120
    rho = [1]
    for s in range(1, n - 5):
        v1, v2 = (
            (part**2).sum() / (2 * (n - s) * (n - s - 1)) for part in (d[s:, s:], d[:-s, :-s])
        )
        rho.append(
            (v1 + v2 - (d.diagonal(s) ** 2).mean()) / (2 * np.sqrt(v1 * v2)) if v1 * v2 else 1
        )
    sums = []
    for k in range(len(rho) // 2):
        if rho[2 * k] + rho[2 * k + 1] < 0:
            break
        sums.append(min([rho[2 * k] + rho[2 * k + 1], *sums]))
    pseudo = list(map(naive_ess, d))
    with gs.distance_matrix(trees) as matrix:
        found = analysis.mixing(matrix, 1)
    assert found[:3] == close_to((n / (2 * sum(sums) - 1), np.median(pseudo), min(pseudo)))
    assert found.lag_distances.tolist() == close_to([d.diagonal(s).mean() for s in range(n)])


def test_one_topology_has_an_ess_of_1():
    with gs.distance_matrix(["((a,b),(c,d));"] * 20) as matrix:
        assert analysis.mixing(matrix)[:3] == (1, 1, 1)
        assert not analysis.tree_space(matrix).coordinates.any()
        assert not analysis.clusters(matrix).real
    assert analysis.series_ess(np.ones(9)) == 1


@pytest.mark.parametrize("count", [60, 1700])
def test_the_map_is_classical_scaling(count):
    trees = sticky_chain(count, 3, n_leaves=24)
    squares, centre = squareform(gs.pdist(trees)) ** 2, np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-centre @ squares @ centre / 2)
    with gs.distance_matrix(trees) as matrix:
        space = analysis.tree_space(matrix)
        np.testing.assert_allclose(
            space.place(matrix.block(7, space.landmarks))[0], space.coordinates[7]
        )
    assert space.exact and space.eigenvalues.tolist() == close_to(values[:-4:-1])
    expected = vectors[:, :-4:-1] * np.sqrt(values[:-4:-1])
    np.testing.assert_allclose(abs(space.coordinates), abs(expected), atol=1e-7)
    assert space.variance[0] == close_to(values[-1] / values[values > 0].sum())


def test_landmarks_and_clusters_find_three_islands():
    trees = [
        t
        for seed, count in ((1, 50), (2, 90), (3, 70))
        for t in posterior_like(count, 40, moves=1, seed=seed)
    ]
    with gs.distance_matrix(trees) as matrix:
        exact, rough = (
            analysis.tree_space(matrix),
            analysis.tree_space(matrix, most_exact=9, landmarks=40),
        )
        found = analysis.clusters(matrix, sample=80)
    assert not rough.exact and len(rough.coordinates) == 210
    assert np.corrcoef(pdist(exact.coordinates), pdist(rough.coordinates))[0, 1] > 0.99
    assert found.real and found.labels.tolist() == [2] * 50 + [0] * 90 + [1] * 70
    with gs.distance_matrix(posterior_like(150, 40, moves=8)) as matrix:
        assert not analysis.clusters(matrix).real
    with gs.distance_matrix([A] * 50 + [B] * 20) as matrix:  # Copies, one interchange apart.
        assert not analysis.clusters(matrix).real


def test_trustworthiness_equals_scikit_learns():
    manifold = pytest.importorskip("sklearn.manifold")
    points = np.random.default_rng(0).normal(size=(60, 5))
    found = trustworthiness(squareform(pdist(points)), squareform(pdist(points[:, :2])))
    assert found == close_to(manifold.trustworthiness(points, points[:, :2], n_neighbors=10))


A, B, C = "((a,b),c,(d,e));", "((a,c),b,(d,e));", "((a,d),b,(c,e));"


def test_split_frequencies_and_their_deviation():
    found = analysis.split_frequencies(runs([A] * 15 + [B] * 4 + [C], [A, B]))
    shares = dict(
        zip(map("".join, found.splits.smaller_sides()), found.by_group.T.tolist(), strict=True)
    )
    assert shares == {
        "ab": [0.75, 0.5],
        "ac": [0.2, 0.5],
        "de": [0.95, 1],
        "ad": [0.05, 0],
        "ce": [0.05, 0],
    }
    assert found.average_deviation() == close_to((0.25 + 0.3 + 0.05) / 3 / 2**0.5)
    assert found.splits[found.most_disputed(1)].smaller_sides() == [["a", "c"]]


def test_consensus_needs_a_strict_weighted_majority():
    assert analysis.consensus(runs([A, B])).tree.splits().smaller_sides() == [["d", "e"]]
    found = analysis.consensus(runs([f"[&W 0.6]{B}", f"[&W 0.2]{A}", f"[&W 0.2]{A}"]))
    assert gs.distance(found.tree, B) == 0
    assert found.clustering_entropy == close_to(gs.clustering_entropy(B)[0])


def test_roots():
    ladder, balanced = "(e,(d,(c,(a,b))));", "((e,d),(c,(a,b)));"
    trees = runs([ladder, ladder, balanced], [ladder])
    assert gs.distance(analysis.consensus(trees, rooted=True).tree, ladder, rooted=True) == 0
    found = analysis.root_frequencies(trees)
    shares = dict(
        zip(map("".join, found.splits.smaller_sides()), found.by_group.T.tolist(), strict=True)
    )
    assert shares == {"e": [2 / 3, 1], "de": [1 / 3, 0]}


def test_medoids_cannot_be_improved_by_any_swap():
    for seed in range(5):
        distances = squareform(pdist(np.random.default_rng(seed).normal(size=(70, 3))))
        starts = greedy_medoids(distances, 5)
        assert starts[0] == distances.sum(axis=1).argmin()
        for k in range(2, 6):
            medoids = improved_medoids(distances, starts[:k])
            swaps = [[*np.delete(medoids, out), new] for out in range(k) for new in range(70)]
            best = min(distances[swap].min(axis=0).sum() for swap in swaps)
            assert distances[medoids].min(axis=0).sum() == close_to(best)


def test_the_silhouette_equals_scikit_learns():
    metrics = pytest.importorskip("sklearn.metrics")
    rng = np.random.default_rng(0)
    distances, labels = squareform(pdist(rng.normal(size=(50, 2)))), rng.integers(0, 3, 50)
    labels[0] = 4  # Alone, and after a label that no point has.
    expected = metrics.silhouette_score(distances, labels, metric="precomputed")
    assert mean_silhouette(distances, labels) == close_to(expected)
