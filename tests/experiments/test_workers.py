import os
import subprocess
import sys
import threading
import time

import pytest

from dumbbell import InputError
from dumbbell.experiments.workers import Failure, Workers


@pytest.fixture(scope="module")
def two():
    with Workers(2) as workers:
        yield workers


def test_the_same_processes_serve_round_after_round(two):
    assert two.map(lambda n: n * n, range(2000)) == [n * n for n in range(2000)]
    used = {pid for _ in range(5) for pid in two.map(lambda _: os.getpid(), range(20))}
    assert len(used) <= 2 and os.getpid() not in used


def test_slow_jobs_that_follow_quick_ones_are_each_run_once(two):
    delays = [0] * 40 + [0.11] * 6 + [0] * 200
    assert sorted(index for index, _ in two.attempt(time.sleep, delays)) == list(range(246))


def test_no_process_of_the_pool_imports_from_the_current_folder(tmp_path):
    for name in ("queue", "signal", "random", "numpy", "multiprocessing", "joblib"):
        (tmp_path / f"{name}.py").write_text("open('imported', 'w')")
    script = """
import os
from dumbbell.experiments.workers import Workers
with Workers(2) as workers:
    print(workers.map(abs, [-1, -2]), "PYTHONSAFEPATH" in os.environ)
"""
    line = [sys.executable, "-P", "-c", script]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[1, 2] False\n", "")
    assert not (tmp_path / "imported").exists()


def test_one_job_stays_in_this_process():
    with Workers(1) as workers:
        assert workers.map(lambda _: os.getpid(), [0]) == [os.getpid()]


def test_an_exception_harms_no_other_job(two):
    values = dict(two.attempt(lambda n: 6 // n, [3, 0, 2]))
    assert (values[0], values[2]) == (2, 3) and "ZeroDivisionError" in str(values[1])
    with pytest.raises(ZeroDivisionError):
        two.map(lambda n: 6 // n, [3, 0, 2])


def test_a_value_that_cannot_travel_is_one_failure(two):
    values = dict(two.attempt(lambda n: n or threading.Lock(), [0, 1]))
    assert "could not be sent back" in str(values[0]) and values[1] == 1


def test_only_the_job_that_kills_its_worker_is_blamed(two):
    values = dict(two.attempt(lambda n: os._exit(1) if n == 3 else n, range(30)))
    failure = values.pop(3)
    assert isinstance(failure, Failure) and "worker died" in str(failure)
    assert values == {n: n for n in range(30) if n != 3}


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install 'dumbbell\[cluster\]'"):
        Workers(scheduler="tcp://127.0.0.1:1")


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "127.0.0.1", "ftp://127.0.0.1:1"])
def test_a_malformed_address_is_refused_without_connecting(address):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="write it like"):
        Workers(scheduler=address)
