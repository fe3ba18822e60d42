"""Times gpusplit and its peers in one run, checks that their values agree, and prints a table.

TreeDist is whichever one Rscript finds. Without names, it runs the main job's comparison.
"""

import argparse
import os
import tempfile
import warnings
from pathlib import Path

import gpusplit as gs
from bench import (
    calibration,
    ceiling,
    features,
    files,
    harness,
    job_time,
    median,
    metrics,
    pruning,
    quartet_transfer,
    scale,
    summaries,
    vectors,
    watch,
)
from gpusplit.simulate import random_trees

SECTIONS = {
    section.__name__: section
    for section in (
        job_time.job_time, features.features,
        metrics.cid, metrics.held_out, metrics.others, metrics.gene_trees, metrics.one_pair,
        vectors.lengths, vectors.paths, vectors.paired,
        metrics.rf, metrics.splits, files.reading, files.writing, files.start_up,
        quartet_transfer.transfer, quartet_transfer.quartet,
        scale.two_threads, scale.streaming, scale.reducers, ceiling.gpu_host,
        scale.massive, scale.report, calibration.calibration, summaries.summaries,
        median.unseen, median.median, median.median_of_many_leaves,
        median.transfer_support,
        pruning.pruning, pruning.pruning_others,
        watch.watching, watch.stopping,
    )
}  # fmt: skip


def main():
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, or any of: {', '.join(SECTIONS)}")
    parser.add_argument("--threads", type=int, default=1, help="for gpusplit and its peers")
    arguments = parser.parse_args()
    names = list(SECTIONS) if arguments.sections == ["all"] else arguments.sections or ["cid"]
    if set(names) - set(SECTIONS):
        parser.error(f"unknown section; choose from {', '.join(SECTIONS)}")
    os.environ["RAYON_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = str(arguments.threads)
    warnings.simplefilter("ignore", gs.GpusplitWarning)
    harness.print_setting()
    gs.pdist(random_trees(50, 50))
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder), arguments.threads)


if __name__ == "__main__":
    main()
