"""A seeded campaign of hostile inputs across all the models. It fails on any fault.

A fault is a crash, a changed input, a solve that outlasts its limit, or a verdict or a bound that some point
refutes. A convex problem that ends without a proof, and says why, is only counted.
"""

import argparse
import math
import warnings
from collections import Counter
from time import perf_counter

import numpy as np
from draw import BUILT_IN, NOT_CONVEX, hostile_data, some_model
from joblib import Parallel, delayed
from refute import refutation
from scipy import sparse

import novikov_opt as no

LIMIT = 20  # seconds for one solve


def trial(seed):
    """One problem's kind, its family, its outcome, and a description."""
    warnings.simplefilter("ignore", sparse.SparseEfficiencyWarning)
    rng = np.random.default_rng(seed)
    X, y, weights, tags = hostile_data(rng)
    before = [None if given is None else given.copy() for given in (X, y, weights)]
    name, family, model = some_model(rng, no.Dataset(X, y, weights))
    began = perf_counter()
    solution = no.solve(model, time_limit=2 if family == NOT_CONVEX else LIMIT, warn=False, progress=False)
    seconds, proof = perf_counter() - began, solution.certificate
    is_proved = solution.status.settled and (solution.status != "stationary" or family != BUILT_IN)
    outcome = "certified" if is_proved else "uncertified"
    if any(np.sum(old != new) for old, new in zip(before, (X, y, weights), strict=True)):
        outcome = "FAULT, input changed"
    if seconds > 2 * LIMIT or not solution.reason or math.isnan(proof.gap) or proof.lower > proof.upper:
        outcome = "FAULT, late, crossed or with no reason"
    if fault := refutation(model, solution):
        outcome = f"FAULT, {fault}"
    about = f"C = {getattr(getattr(model, 'primal', model), 'C', 0):g}, {', '.join(tags)}"
    return name, family, outcome, f"{name}, {about}: {proof.error:.0e} in {seconds:.1f} s, {solution.reason}"


def guarded(seed):
    try:
        return trial(seed)
    except Exception as error:
        return "crashed", NOT_CONVEX, "FAULT, crash", repr(error)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, default=10_000)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--jobs", type=int, default=1, help="problems to run at once")
parser.add_argument("--toy", action="store_true", help="a quick slice")

if __name__ == "__main__":
    options = parser.parse_args()
    seeds = range(options.first, options.first + (150 if options.toy else options.count))
    totals, certified, faults = Counter(), Counter(), 0
    results = Parallel(options.jobs, return_as="generator")(map(delayed(guarded), seeds))
    for seed, (name, family, outcome, about) in zip(seeds, results, strict=True):
        for key in [(family, name)] + [(family, "~all")] * (family == BUILT_IN):
            totals[key] += 1
            certified[key] += outcome == "certified"
        faults += outcome.startswith("FAULT")
        if outcome.startswith("FAULT") or (family == BUILT_IN and outcome == "uncertified"):
            print(f"{outcome}: seed {seed}, {about}", flush=True)
    print("\n| Model | Problems | Settled |\n|---|--:|--:|")
    for family, name in sorted(totals):
        label = f"**all with {family}**" if name == "~all" else name + f" ({family})" * (family != BUILT_IN)
        print(f"| {label} | {totals[family, name]} | {certified[family, name] / totals[family, name]:.1%} |")
    print(f"\nFaults: {faults}")
    raise SystemExit(bool(faults))
