"""Measure how often the truth lies within two standard errors of each sampled method."""

import argparse
import importlib
import pkgutil

import numpy as np

from benchmarks import calibration


def z_score(estimate, truth):
    spread = np.hypot(estimate.stderr, getattr(truth, "stderr", 0.0))
    return (float(estimate) - float(truth)) / spread


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("words", nargs="*", help="a module of trials, or a part of a trial's name")
    parser.add_argument("--trials", type=int, default=1000)
    args = parser.parse_args()
    print("| method | trials | within 2 errors | mean z | worst z |\n" + "|---" * 5 + "|")
    for entry in pkgutil.iter_modules(calibration.__path__):
        if entry.name.startswith("_"):
            continue
        module = importlib.import_module(f"{calibration.__name__}.{entry.name}")
        for name, trial in module.TRIALS.items():
            if not args.words or entry.name in args.words or any(w in name for w in args.words):
                z = np.array([z_score(*trial(number)) for number in range(args.trials)])
                figures = f"{np.mean(abs(z) < 2):.1%} | {z.mean():+.2f} | {abs(z).max():.1f}"
                print(f"| {name} | {len(z):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
