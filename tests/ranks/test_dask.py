import contextlib
import json
import threading
import time

import pytest

import tickline
from tickline._cli.main import main
from tickline._ranks import cluster

distributed = pytest.importorskip("distributed", reason="needs the dask extra")


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(
            **settings, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    "analysis", [tickline.summarize, tickline.queue_depth, tickline.copies, tickline.steps]
)
def test_a_cluster_gives_the_answer_of_local_processes(job, client, analysis):
    before = tasks_run(client)
    assert analysis(job, client=client).to_dict() == analysis(job).to_dict()
    assert tasks_run(client) - before == 4


def test_a_file_that_changed_is_read_again_and_its_failure_reported(job, client):
    assert tickline.steps(job, client=client).straggler.rank == 2
    (job / "host7.json").write_text("<html>")
    report = tickline.steps(job, client=client)
    assert (report.straggler.rank, len(report.ranks)) == (1, 3)
    assert "it is HTML" in report.failed[0].error


def test_the_command_takes_an_address_and_leaves_the_cluster_running(
    job, client, capsys, monkeypatch
):
    monkeypatch.chdir(job.parent)
    before = tasks_run(client)
    assert main(["steps", "job", "--json", "--scheduler", client.scheduler.address]) == 0
    assert json.loads(capsys.readouterr().out)["straggler"]["rank"] == 2
    assert tasks_run(client) - before == 4


def empty_cluster():
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None, "processes": False}
    return distributed.LocalCluster(
        **options, protocol="tcp://", scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    )


@contextlib.contextmanager
def once_work_is_waiting(local, act):
    def watch():
        while not local.scheduler.tasks:
            time.sleep(0.01)
        act()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    yield
    watcher.join()


def only_line(capfd):
    output = capfd.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    return output.err


def test_a_cluster_with_no_workers_gets_one_line(job, capfd, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 0)
    with empty_cluster() as local:
        assert main(["steps", str(job), "--scheduler", local.scheduler_address]) == 2
    assert "has had no workers" in only_line(capfd)


def test_a_cluster_that_closes_gets_one_line(job, capfd, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 600)
    with empty_cluster() as local, once_work_is_waiting(local, local.close):
        assert main(["steps", str(job), "--scheduler", local.scheduler_address]) == 2
    assert "has closed" in only_line(capfd)


def test_workers_that_join_late_are_waited_for(job, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 600)
    with (
        empty_cluster() as local,
        distributed.Client(local, set_as_default=False) as client,
        once_work_is_waiting(local, lambda: local.scale(1)),
    ):
        assert tickline.steps(job, client=client).straggler.rank == 2


def test_losing_every_worker_or_the_client_is_an_error(job, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 0)
    with empty_cluster() as local, distributed.Client(local, set_as_default=False) as client:
        local.scale(1)
        client.wait_for_workers(1)
        (worker,) = local.workers.values()
        worker.state.nthreads = 0  # so that it starts nothing before it goes
        with (
            once_work_is_waiting(local, lambda: local.scale(0)),
            pytest.raises(tickline.TicklineError, match="has had no workers"),
        ):
            tickline.steps(job, client=client)
    with pytest.raises(tickline.TicklineError, match="has closed"):
        tickline.steps(job, client=client)


def test_a_scheduler_that_has_gone_gets_one_line(job, capsys, monkeypatch):
    with empty_cluster() as gone:
        address = gone.scheduler_address
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    assert main(["steps", str(job), "--scheduler", address]) == 2
    assert capsys.readouterr().err.startswith(
        f"tickline: cannot reach a Dask scheduler at {address!r}"
    )


def test_a_client_is_no_use_for_one_file(job, client):
    with pytest.raises(tickline.TicklineError, match="pass a folder"):
        tickline.steps(job / "host9.json", client=client)
