"""A fit obeys the process's limits on threads, and leaves it as it was. Each test starts with no earlier fit."""

import textwrap

import numpy  # noqa: F401  (loads BLAS)
import pytest
from processes import requires_linux, run_python
from threadpoolctl import threadpool_info

# The data is large enough for three shards, and too large for the compiled loop, which uses one thread.
SETUP = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits
from adapters import NEWTON, make_dataset
from skhw._execution import threads
from skhw._objective import passes

X, y = make_dataset(NEWTON, 55_000, 20)

def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

def fit():
    return skhw.NewtonLogistic(0.1).fit(X, y)

def call_in_each_pass(action):
    sum_loss = passes.sum_loss
    passes.sum_loss = lambda *args: (action(), sum_loss(*args))[1]

def count_threads_used():
    "The threads that work at once, which is at most the number of shards."
    seen = set()
    shards = set()
    call_in_each_pass(lambda: seen.add(threading.get_ident()))
    sum_loss = passes.sum_loss
    passes.sum_loss = lambda shard, *args: (shards.add(id(shard)), sum_loss(shard, *args))[1]
    fit()
    return min(len(seen), len(shards))

def restrict_blas_libraries(*libraries):
    controller = ThreadpoolController()
    controller.lib_controllers = list(libraries)
    threads._get_blas_controller = lambda: controller

def set_blas_threads(count):
    with ThreadPoolExecutor(1) as pool:  # a thread that has exited no longer owns the limit
        pool.submit(threadpool_limits, count, "blas").result()

set_blas_threads(3)
"""
requires_openblas = pytest.mark.skipif(
    all(library["internal_api"] != "openblas" for library in threadpool_info()),
    reason="needs OpenBLAS",
)


def run_with_setup(code, **environment):
    return run_python(SETUP + textwrap.dedent(code), **environment)


@requires_openblas
@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_fits_on_a_pool(first_to_end):
    run_with_setup(f"""
        thread_state = threading.local()
        seen = set()
        started = [threading.Event(), threading.Event()]
        may_end = [threading.Event(), threading.Event()]

        def wait_for_release():
            if hasattr(thread_state, "number"):
                seen.update(get_blas_thread_counts())
                started[thread_state.number].set()
                may_end[thread_state.number].wait()

        def fit_with_index(number):
            thread_state.number = number
            return fit().coef_

        call_in_each_pass(wait_for_release)
        with ThreadPoolExecutor(2) as pool:
            fits = []
            for number in 0, 1:
                fits.append(pool.submit(fit_with_index, number))
                started[number].wait()
            for number in {first_to_end}, 1 - {first_to_end}:
                may_end[number].set()
                fits[number].result()
            assert seen == {{1}} and get_blas_thread_counts() == {{3}}
            assert (fits[0].result() == fits[1].result()).all()
            with threadpool_limits(2):  # while the pool's threads are still running
                assert get_blas_thread_counts() == {{2}}
    """)


@requires_openblas
def test_a_search_on_joblibs_threads():
    run_with_setup("""
        import joblib
        from sklearn.model_selection import GridSearchCV

        with joblib.parallel_config("threading", n_jobs=3):
            GridSearchCV(skhw.NewtonLogistic(), {"lam": [0.1, 0.2, 0.3]}, refit=False).fit(X, y)
        skhw.NewtonLogisticCV(n_jobs=3, lams=3).fit(X, y)
        assert get_blas_thread_counts() == {3}
        with threadpool_limits(2):
            assert get_blas_thread_counts() == {2} and count_threads_used() == 2
    """)


@requires_openblas
def test_a_fit_that_outlasts_another_threads_limit():
    run_with_setup("""
        started = threading.Event()
        may_end = threading.Event()
        call_in_each_pass(lambda: (started.set(), may_end.wait()))
        with ThreadPoolExecutor(1) as pool:
            with threadpool_limits(2):
                result = pool.submit(fit)
                started.wait()
            may_end.set()
            result.result()
        assert get_blas_thread_counts() == {3}
    """)


def test_workers_obey_a_thread_local_blas_limit():
    run_with_setup("""
        class MockMKL(threading.local):
            user_api, prefix, filepath, num_threads = "blas", "libmkl_rt", "libmkl_rt.so", 3

            def set_num_threads(self, count):
                self.num_threads = count

            def info(self, **options):
                return {name: getattr(self, name) for name in ("user_api", "prefix", "filepath", "num_threads")}

        mkl = MockMKL()
        seen = set()
        restrict_blas_libraries(mkl)
        call_in_each_pass(lambda: seen.add(mkl.num_threads))
        assert count_threads_used() > 1 and seen == {1} and mkl.num_threads == 3
    """)


@requires_linux
@pytest.mark.parametrize(
    ("variable", "n_cores", "expected"), [("", 2, 2), ("1", 2, 1), ("1,2", 2, 1), ("many", 2, 2), ("8", 1, 1)]
)
def test_limits_hold_if_no_blas_is_detected(variable, n_cores, expected):
    printed = run_with_setup(f"""
        import joblib

        restrict_blas_libraries()
        os.environ["OMP_NUM_THREADS"] = {variable!r}
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{n_cores}])
        print(count_threads_used(), joblib.cpu_count())
    """)
    used, usable = map(int, printed.split())
    assert used == min(expected, usable)


def test_joblibs_limit_holds_if_no_blas_is_detected():
    run_python(f"""
        import joblib

        job = "import threading, skhw" + {SETUP!r} + "restrict_blas_libraries(); assert count_threads_used() == 1"
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            joblib.Parallel(2)([joblib.delayed(exec)(job, {{}})])
    """)


@requires_linux
@requires_openblas
def test_a_fork_after_a_fit_does_not_warn():
    run_with_setup(
        """
        import warnings

        skhw.NewtonLogistic(0.1, verbose=True).fit(X, y)
        assert count_threads_used() > 1
        with warnings.catch_warnings(record=True, action="always") as caught:
            if not os.fork():
                os._exit(0)
        assert not caught, caught[0]
        assert threading.active_count() == 1 and count_threads_used() > 1
    """,
        JE_ARROW_MALLOC_CONF="background_thread:false",
    )  # pandas imports pyarrow, which would start one
