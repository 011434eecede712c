"""Our speed beside the fastest peer's, as Markdown tables. Run `python problems/benchmark --help`."""

import argparse
import os
import platform
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

import cross
from jobs import Jobs
from races import Races, scaling
from sets import Made, Real
from threadpoolctl import threadpool_info

from novikov_opt.numerics.compiled import load_compiler
from novikov_opt.studies.worker import Worker

RACES = [
    "linear",
    "rbf",
    "nu",
    "one_class",
    "regression",
    "prediction",
    "variants",
    "constraints",
    "logistic",
    "kernel_logistic",
    "stated",
    "ordered",
    "path",
    "separation",
    "perceptron",
    "start",
]
JOBS = [
    "tuning",
    "tuning_command",
    "linear_tuning",
    "leave_one_out",
    "classes",
    "linear_classes",
    "rbf_defaults",
]
PARTS = [*JOBS, *RACES, "cross", "scaling"]
PACKAGES = [
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "scikit-learn-intelex",
    "rehline",
    "skglm",
    "cvxpy",
    "clarabel",
    "osqp",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="a folder of real sets, laid out as docs/benchmarks.md says")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--limit", type=float, default=10, help="seconds for one run of a peer")
parser.add_argument("--toy", action="store_true", help="tiny inputs, to see that it runs")
options = parser.parse_args()

size = 0.01 if options.toy else 1
blas = next((pool["architecture"] for pool in threadpool_info() if "architecture" in pool), "?")
installed = {package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()}
print(
    f"{platform.machine()}, {os.cpu_count()} cores, OpenBLAS for {blas};",
    end=" ",
)
print(
    f"Python {platform.python_version()},",
    ", ".join(f"{p} {installed[p]}" for p in PACKAGES if p in installed),
)

load_compiler()  # warm repeats have the compiled code loaded
with Worker() as worker:
    races = Races(
        Real(options.data) if options.data else Made(size), worker, options.limit, 0 if options.toy else 0.5
    )
    jobs = Jobs(races.sets, worker, races.seconds)
    for race in (
        getattr(jobs if name in JOBS else races, name) for name in JOBS + RACES if name in options.only
    ):
        print(f"\n### {race.__doc__}\n\n| Set | Ours, ms | Peer | Its ms | Ratio |\n|---|--:|---|--:|--:|")
        ratios = []
        for name, ours, peer, theirs in race():
            ratios += [theirs / ours] * (name != "news20")  # it is held to another target
            times = f"{1e3 * ours:,.{1 + (ours < 0.01)}f} | {peer} | {1e3 * theirs:,.1f}"
            print(f"| {name} | {times} | {theirs / ours:.1f} |", flush=True)
        if len(ratios) > 2 and race != races.variants:
            print(f"| **Geometric mean** | | | | **{geometric_mean(ratios):.1f}** |")

if "cross" in options.only:
    cross.report(races.sets, options.toy)

if "scaling" in options.only:
    print("\n### Time and memory on large inputs\n")
    print("| Problem | Seconds | Data, MB | Peak beyond that, MB |\n|---|--:|--:|--:|")
    for name, seconds, data, peak in scaling(size):
        print(f"| {name} | {seconds:.2f} | {data:,.0f} | {peak:,.0f} |", flush=True)
