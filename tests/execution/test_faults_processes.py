"""Faults that need a process of their own: crashes, memory caps, missing packages, forks and Ctrl-C."""

from concurrent.futures import ThreadPoolExecutor

from adapters import ALL_ESTIMATORS_AND_PATHS, assert_same_coefficients, make_dataset
from processes import requires_linux, run_python
from threadpoolctl import threadpool_info


@requires_linux
def test_malformed_sparse_matrices_are_rejected():
    assert not run_python("import malformed; malformed.print_unrejected_faults()")


@requires_linux
def test_huge_sparse_data_is_fitted_or_rejected_under_a_memory_cap():
    run_python("""
        import resource
        import pytest

        n = 200_000
        rng = np.random.default_rng(0)
        X = sparse.eye_array(n, format="csr") + sparse.eye_array(n, k=1, format="csr")
        y = rng.integers(0, 2, n)
        skhw.CDLasso().fit(X[:50, :50], y[:50])
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)

        with pytest.raises(ValueError, match=r'200,001 × 200,001 matrix \\(320.0 GB\\).*solver="auto"'):
            skhw.NewtonLogistic(lam=0.1, solver="exact").fit(X, y)
        with pytest.raises(ValueError, match=r"200,001 × 200,001 matrix \\(320.0 GB\\).*fewer features"):
            skhw.NewtonLogistic().fit(sparse.vstack([X[:2], X[:2]]), [0, 0, 1, 1]).summary()
        with pytest.raises((ValueError, MemoryError), match=r"G.?B"):
            skhw.lasso_path(X, y, lams=100_000)
        for model in (
            skhw.CDLasso(lam=1.9),
            skhw.NewtonLogistic(lam=1e-4),
            skhw.HillClimbLogistic(lam=1e-4),
            skhw.SoftmaxRegression(lam=1e-4),
            skhw.SoftmaxRegression(loss="squared_error", max_iter=3, tol=None),
        ):
            history = model.fit(X, y).history_["objective"]
            assert history[-1] < history[0]
        with pytest.raises(ValueError, match=r"320.0 GB.*Merge classes"):  # row numbers given as labels
            skhw.NewtonLogistic(lam=0.1).fit(X[:, :2], np.arange(n))
    """)


def test_dask_without_distributed():
    run_python("""
        sys.modules["distributed"] = None  # makes its import fail
        import dask.array as da
        from adapters import LASSO, NEWTON, assert_same_coefficients, make_dataset

        for adapter in LASSO, NEWTON:
            X, y = make_dataset(adapter)
            fit = adapter.fit(da.from_array(X, (30, 5)), y, lam=0.1, tol=1e-12)
            assert_same_coefficients(fit, adapter.fit(X, y, lam=0.1, tol=1e-12))
            assert np.allclose(fit.result.predict(da.from_array(X, (30, 5))).compute(), fit.result.predict(X))
    """)


def test_fits_from_several_threads():
    def fit(adapter):
        return adapter.fit(*make_dataset(adapter, 500, 10), lam=0.1)

    expected = [fit(adapter) for adapter in ALL_ESTIMATORS_AND_PATHS]
    limits = threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        for threaded, sequential in zip(pool.map(fit, ALL_ESTIMATORS_AND_PATHS * 3), expected * 3, strict=True):
            assert_same_coefficients(threaded, sequential)
    assert threadpool_info() == limits


@requires_linux
def test_a_fork_after_a_fit():
    """The data is large enough for the first fit to start threads."""
    run_python("""
        from adapters import LASSO, NEWTON, SGD, assert_same_coefficients, make_dataset

        def fit_all():
            options = {"lam": 0.1, "tol": None, "max_iter": 2}
            return [adapter.fit(*make_dataset(adapter, 40_000, 60), **options) for adapter in (LASSO, NEWTON, SGD)]

        expected = fit_all()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            signal.alarm(120)
        for fit, before in zip(fit_all(), expected):
            assert_same_coefficients(fit, before)
    """)


@requires_linux
def test_ctrl_c_stops_a_fit_and_keeps_the_earlier_model():
    """Only the interrupt can end these fits."""
    run_python("""
        import pytest
        from adapters import *

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for adapter in OPTIMISERS:
            X, y = make_dataset(adapter, 2000, 100)
            unlimited_options = {"max_iter": 10**12, "tol": None, "lam": 1e-3}
            model = adapter.fit(X, y, **unlimited_options | {"max_iter": 2}).result
            if not adapter.accepts_parameter("lams"):
                before = pickle.dumps(model.set_params(**adapter.build_arguments(unlimited_options)))
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                while True:  # a path may stop at the optimum
                    if adapter.accepts_parameter("lams"):
                        adapter.fit(X, y, **unlimited_options)
                    else:
                        model.fit(X[:, 1:], y)
            assert adapter.accepts_parameter("lams") or pickle.dumps(model) == before
    """)
