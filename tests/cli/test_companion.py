"""A worker's companion: what it keeps, and what cannot reach it."""

import gc
import math
import os
import sys

import psutil
import pytest

from mathcheck.errors import CannotCheck
from mathcheck.runner import companion
from mathcheck.runner.workers import Death, Workers


def in_a_worker(task, memory=math.inf):
    with Workers(1, timeout=30, memory=memory) as workers:
        return workers.submit(lambda worker, _: task(worker), [None])[0].result()


def test_what_the_worker_patches_later_does_not_reach_it():
    def task(worker):
        worker.run(companion.call, int)
        worker.run(exec, "import math; math.pi = 3")
        read = "__import__('math').pi"
        return worker.run(eval, read), worker.run(companion.call, eval, read)

    assert in_a_worker(task) == (3, math.pi)


def test_its_death_is_no_verdict():
    with pytest.raises(CannotCheck, match="runs the definition died"):
        in_a_worker(lambda worker: worker.run(companion.call, os._exit, 1))


def test_its_memory_is_limited_as_the_workers_is():
    hoard = "import time; x = b'x' * 10**9; time.sleep(20)"
    with pytest.raises(Death) as caught:
        in_a_worker(lambda worker: worker.run(companion.call, exec, hoard), memory=9e8)
    assert "out of memory" in caught.value.reason


def test_it_ends_with_a_worker_that_crashes():
    def task(worker):
        process = psutil.Process(worker.run(companion.call, os.getpid))
        with pytest.raises(Death):
            worker.run(os._exit, 1)
        return process

    process = in_a_worker(task)
    assert not psutil.wait_procs([process], 5)[1] or process.status() == psutil.STATUS_ZOMBIE


def test_it_keeps_an_object_until_the_worker_drops_it(monkeypatch):
    monkeypatch.setattr(companion, "_exchange", companion._answer)
    numbers = companion.Kept(iter, [1, 2])
    assert [companion.call(next, numbers), companion.call(next, numbers)] == [1, 2]
    with pytest.raises(StopIteration):
        companion.call(next, numbers)
    key = numbers._key
    del numbers
    gc.collect()
    with pytest.raises(CannotCheck, match="SystemExit"):
        companion.call(sys.exit)
    assert key not in companion._kept
