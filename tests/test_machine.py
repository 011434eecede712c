import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401  (a limit covers only the libraries that are loaded)
from threadpoolctl import threadpool_info, threadpool_limits

import novikov_opt as no
from novikov_opt.estimators import SVMClassifier
from novikov_opt.numerics import machine
from novikov_opt.numerics.machine import free_memory, own_threads, require_memory

MB = 10**6


def blas_threads():
    pools = [pool for pool in threadpool_info() if pool.get("threading_layer") != "disabled"]
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


@pytest.fixture
def threads():
    """BLAS's threads, which no limit of the test's own holds, as that would shut other threads out."""
    if min(counts := blas_threads(), default=1) == 1:
        pytest.skip("BLAS has no threads to lend")
    return counts


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_overlapping_leases_give_blas_back(threads, first_to_leave):
    leases = [own_threads(), own_threads()]
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        pools = [one, other]
        for pool, lease in zip(pools, leases, strict=True):
            assert pool.submit(lease.__enter__).result() == min(threads)
        held = one.submit(blas_threads).result()
        for k in (first_to_leave, 1 - first_to_leave):
            pools[k].submit(leases[k].__exit__, None, None, None).result()
        assert held == {1} and blas_threads() == one.submit(blas_threads).result() == threads
        with threadpool_limits(1):  # though both threads live on, neither has kept control
            assert blas_threads() == {1}


def test_a_lease_nests_and_keeps_to_the_callers_limit(threads):
    with own_threads() as outer:
        with own_threads() as inner:
            assert outer == inner == min(threads)
        assert blas_threads() == {1}
    with threadpool_limits(1), own_threads() as cores:
        assert cores == 1
    assert blas_threads() == threads


def test_importing_scs_first_costs_no_cores():
    code = "import novikov_opt.numerics.machine as m\nwith m.own_threads() as cores: print(cores)"
    plain, after = (
        subprocess.check_output([sys.executable, "-c", first + code]) for first in ("", "import scs\n")
    )
    assert int(after) == int(plain)


def test_a_fit_on_threads_gives_blas_back(threads):
    data = no.generate.blobs(1200, 4)
    SVMClassifier(n_jobs=2).fit(data.X, data.y + 2 * (data.X[:, 1] > 0))
    assert blas_threads() == threads


FORKING = """
import os, signal, sys, threading, time
import novikov_opt as no
from novikov_opt.numerics import machine
from threadpoolctl import threadpool_info

def solve():
    return no.solve(no.SVM(no.generate.blobs(600, 4), kernel=no.RBF())).status

def counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

def pause(seconds=0.3):
    inside.set()
    time.sleep(seconds)

def in_a_solve():
    with machine.own_threads():
        pause(600)

def in_the_lease():
    with machine._Lease.lock:
        pause()

def in_the_compiler():
    from numba.core.compiler_lock import global_compiler_lock
    with global_compiler_lock:
        pause()

def in_a_cached_property():
    class Labels:
        dtype = property(lambda self: pause(600))
    data = no.generate.blobs(10)
    vars(data).pop("classes", None)
    vars(data)["y"] = Labels()
    data.classes

def in_an_import():
    exec("import late", {"__name__": "novikov_opt.some_module"})

import scipy.linalg
inside, before = threading.Event(), counts()
threading.Thread(target=globals()[sys.argv[1]], daemon=True).start()
inside.wait()
if not (child := os.fork()):
    signal.alarm(90)
    if sys.argv[1] == "in_an_import":
        import late
    if sys.argv[1] == "in_the_compiler":
        from novikov_opt.numerics.compiled import load_compiler
        load_compiler()
    print(solve(), counts() == before, flush=True)
    os._exit(0)
os.waitpid(child, 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.parametrize(
    "place", ["in_a_solve", "in_the_lease", "in_the_compiler", "in_a_cached_property", "in_an_import"]
)
def test_a_child_solves_wherever_another_thread_was_at_the_fork(place, tmp_path):
    (tmp_path / "late.py").write_text("import __main__\n__main__.pause()\n")
    command = [sys.executable, "-c", FORKING, place]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert done.stdout == "optimal True\n", done.stderr


FORKING_OFTEN = """
import os, threading, time
import novikov_opt as no

def solve():
    while not done.is_set():
        statuses.add(str(no.solve(no.SVM(data)).status))

data, done, statuses = no.generate.blobs(4000, 300), threading.Event(), set()
(thread := threading.Thread(target=solve)).start()
for _ in range(20):
    time.sleep(0.02)
    os.waitpid(os.fork() or os._exit(0), 0)
done.set()
thread.join()
print(*statuses)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_forks_pass_a_solve_that_uses_blas_on_all_its_threads():
    done = subprocess.run([sys.executable, "-c", FORKING_OFTEN], capture_output=True, text=True, timeout=180)
    assert done.stdout == "optimal\n", done.stderr


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("root", ["/", "/jobs"])
@pytest.mark.parametrize(("own", "parent", "free"), [(50, None, 35), (None, 60, 25), (50, 90, 35)])
def test_memory_is_the_least_that_any_group_leaves(version, root, own, parent, free, tmp_path, monkeypatch):
    system, line, limit, usage, prefix, unlimited = {
        1: ("cgroup", "4:memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63 - 4096),
        2: ("cgroup2", "0:", "memory.max", "memory.current", "", "max"),
    }[version]
    jobs = tmp_path / "mount" / ("jobs" if root == "/" else "")
    (jobs / "mine").mkdir(parents=True)
    for folder, cap, used in [(jobs / "mine", own, 20), (jobs, parent, 40)]:
        (folder / limit).write_text(f"{cap * MB if cap else unlimited}\n")
        (folder / usage).write_text(f"{used * MB}\n")
        (folder / "memory.stat").write_text(f"{prefix}active_file {2 * MB}\n{prefix}inactive_file {3 * MB}\n")
    (tmp_path / "cgroup").write_text(f"5:cpu,cpuacct:/other\n{line}:/jobs/mine\n")
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/root rw\n2 1 0:9 {root} {tmp_path / 'mount'} rw shared:4 - {system} none rw\n"
    )
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    assert free_memory() == free * MB
    with pytest.raises(MemoryError, match=f"a matrix needs 0.08 GB, and {free / 1000:g} GB are free"):
        require_memory(1e7, "a matrix")


def test_memory_is_known_without_control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    assert free_memory() > MB
