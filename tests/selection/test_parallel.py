import joblib
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

from skwbic import BayesPolyRegressor, WBICSelector
from skwbic.numerics.threads import one_blas_thread


def scores(data, **options):
    grid = {"bayespolyregressor__degree": range(4)}
    search = WBICSelector(make_pipeline(BayesPolyRegressor()), grid, random_state=0, **options)
    search.fit(*data)
    assert search.best_estimator_[-1].criterion("wbic").score == search.best_score_
    return list(search.results_["score"])


def test_one_seed_gives_one_answer_whatever_the_jobs_or_the_global_seed(cars):
    alone = scores(cars)
    np.random.seed(5)  # noqa: NPY002
    assert scores(cars, n_jobs=2) == alone


def test_a_dask_cluster_gives_the_numbers_of_one_process(cars):
    distributed = pytest.importorskip("dask.distributed")
    alone = scores(cars)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **local) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert scores(cars, n_jobs=-1, verbose=1) == alone
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_searches_keep_one_blas_thread_and_then_give_the_rest_back(cars):
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        with joblib.parallel_config(backend="threading"):
            assert scores(cars, n_jobs=4) == scores(cars)
        assert blas_threads() == {2}


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_progress_is_shown_under_a_backend_that_cannot_stream(cars, capsys):
    with joblib.parallel_config(backend="multiprocessing"):
        assert scores(cars, n_jobs=2, verbose=1) == scores(cars)
    assert "4/4" in capsys.readouterr().err
