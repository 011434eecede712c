"""The machine that this process runs on, and the versions of what it runs."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGES = (
    "novikov-opt",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "cvxpy",
    "osqp",
    "clarabel",
    "scs",
    "highspy",
)


@cache
def hardware() -> dict[str, str]:
    import psutil
    from joblib import cpu_count

    processor, listing = platform.processor(), Path("/proc/cpuinfo")
    if listing.exists():  # Linux names its processor only here
        names = (line.partition(":")[2] for line in listing.read_text().splitlines() if "model name" in line)
        processor = next(names, processor).strip()
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor or platform.machine(),
        "cores": str(cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 1e9:.0f} GB",
    }


def machine() -> str:
    """It leaves out the host's name, so that a cluster of equal hosts is one machine, and a store names no host."""
    return "{processor}, {cores} cores, {memory}, {system}".format(**hardware())


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def environment() -> dict[str, str]:
    return hardware() | versions()
