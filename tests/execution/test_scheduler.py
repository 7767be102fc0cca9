"""The order of the scheduler's results, and how its tasks learn to stop."""

import threading
import time

import pytest

from foldwise.execution.scheduler import FitTask, Scheduler


def task(function, *arguments, is_external=False):
    """Only a cluster needs a task's dataset."""
    return FitTask(function, arguments, None, is_external)


def test_results_come_in_task_order_with_external_ones_last():
    def sleep_for(seconds, context):
        time.sleep(seconds)
        return seconds

    tasks = [task(sleep_for, 0, is_external=True), task(sleep_for, 0.05), task(sleep_for, 0.001)]
    assert list(Scheduler(2).run(tasks)) == [(1, 0.05), (2, 0.001), (0, 0)]


@pytest.mark.parametrize(("seconds_left", "should_stop"), [(-1, True), (3600, False)])
def test_tasks_see_the_deadline(seconds_left, should_stop):
    tasks = [task(lambda context: context.should_stop)] * 2
    assert dict(Scheduler(2, time.time() + seconds_left).run(tasks)) == {0: should_stop, 1: should_stop}


def test_an_error_cancels_the_other_tasks():
    contexts = []
    has_started = threading.Event()

    def record_context(context):
        contexts.append(context)
        has_started.set()

    def fail(context):
        has_started.wait(10)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        list(Scheduler(2).run([task(fail), task(record_context)]))
    assert [context.should_stop for context in contexts] == [True]
