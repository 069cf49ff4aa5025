import os
import signal
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest

import tilewright as tw

# They differ only in M, so they share compiled programs.
PROBLEMS = [f"gemm {m}x12x9" for m in (20, 21, 22, 23)]
MIN_BUDGET = 1e-6


def get_tuned_flags(outcomes):
    assert all(outcomes), outcomes
    return [outcome.tuning is not None for outcome in outcomes]


def test_a_sweep_resumes_where_it_stopped(store):
    def interrupt_at_second_problem(outcome):
        if outcome.problem.m == 21:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tw.sweep(PROBLEMS, MIN_BUDGET, on_outcome=interrupt_at_second_problem)
    assert get_tuned_flags(tw.sweep(PROBLEMS * 2, MIN_BUDGET)) == [False, False, True, True]
    assert len(store.entries()) == 4
    assert get_tuned_flags(tw.sweep(PROBLEMS[:1], MIN_BUDGET, again=True)) == [True]
    assert get_tuned_flags(tw.sweep(PROBLEMS[:1], 2 * MIN_BUDGET)) == [True]


def test_a_failing_problem_does_not_stop_the_sweep():
    with ThreadPoolExecutor(1) as pool:
        oversized, valid = tw.sweep(
            [tw.Problem(10**7, 10**7, 8), PROBLEMS[0]], MIN_BUDGET, executor=pool
        )
    assert not oversized
    assert "too large" in oversized.error
    assert tw.Store().entries() == [valid.entry]


def test_a_lost_task_becomes_a_failed_outcome():
    class FailingExecutor(Executor):
        def submit(self, *_):
            future = Future()
            future.set_exception(ConnectionError("the worker is gone"))
            return future

    (outcome,) = tw.sweep(PROBLEMS[:1], executor=FailingExecutor())
    assert outcome.error == "ConnectionError: the worker is gone"


@pytest.mark.slow
def test_a_sweep_over_dask_survives_a_killed_worker(store):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        pids, killed = client.run(os.getpid), []

        def kill_busy_worker(outcome):
            busy = [address for address, tasks in client.processing().items() if tasks]
            if busy and not killed:
                killed.append(pids[busy[0]])
                os.kill(killed[0], signal.SIGKILL)

        problems = [f"gemm {m}x12x9" for m in range(20, 32)]
        executor = client.get_executor()
        outcomes = tw.sweep(problems, 0.3, executor=executor, on_outcome=kill_busy_worker)
        assert killed
        assert get_tuned_flags(outcomes) == [True] * 12
        assert get_tuned_flags(tw.sweep(problems, 0.3, executor=executor)) == [False] * 12
    assert set(store.entries()) == {outcome.entry for outcome in outcomes}
    assert all(tw.explain(problem).reason.startswith("tuned") for problem in problems)
