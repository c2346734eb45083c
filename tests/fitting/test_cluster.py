"""Against a real cluster of two processes. Starting one is slow, so each test does much."""

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from distributed import WorkerPlugin

import streamkde as sk
from streamkde.cli import main
from streamkde.fitting.cluster import connect

X = np.linspace(-5, 15, 400)
ROW = {"flow": 6.5, "heat": 60.0}


def l1(first, second):
    return np.trapezoid(abs(first.pdf(X) - second.pdf(X)), X)


def check_densities(fit, whole, table):
    for forgetting in [
        {},
        {"window": 700},
        {"window": "9h"},
        {"half_life": 300},
        {"half_life": "5h"},
    ]:
        settings = {"columns": "flow", "by": "device", "time": True} | forgetting
        for estimator, tolerance in [("gaussian", 1e-9), ("KDE(bandwidth=0.3)", 1e-3)]:
            merged, single = fit(estimator, **settings), sk.fit(whole, estimator, **settings)
            for key in "ab":
                assert merged[key].n_samples == pytest.approx(single[key].n_samples)
                assert l1(merged[key], single[key]) < tolerance, (estimator, forgetting)
    # One stream last chose its bandwidth up to an eighth of its readings ago.
    assert l1(fit("kde", columns="flow"), sk.fit(whole, columns="flow")) < 0.01
    assert fit("gaussian")["heat"].sigma == pytest.approx(table.heat.std())


def check_classifiers(fit, whole):
    for estimator in [None, "gaussian", "KNNClassifier(scale=False)"]:
        settings = {"label": "state", "by": "device", "time": True}
        merged, single = fit(estimator, **settings), sk.fit(whole, estimator, **settings)
        for key in "ab":
            expected = single[key].predict_proba_one(ROW)
            assert merged[key].predict_proba_one(ROW) == pytest.approx(expected, abs=1e-9)


def check_listeners(client):
    processes = [
        psutil.Process(),
        *map(psutil.Process, client.run(lambda: psutil.Process().pid).values()),
    ]
    hosts = [
        link.laddr.ip
        for process in processes
        for link in process.net_connections()
        if link.status == psutil.CONN_LISTEN
    ]
    assert len(hosts) >= 3
    assert set(hosts) == {"127.0.0.1"}


def check_a_killed_worker(client, fit, table, marker):
    class DieOnThirdShard(WorkerPlugin):
        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == 3:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                psutil.Process().kill()

    before = set(client.nthreads())
    client.register_plugin(DieOnThirdShard())
    model = fit("gaussian", columns="flow")
    assert before - set(client.nthreads())
    assert model.n_samples == len(table)
    assert (model.mu, model.sigma) == pytest.approx((table.flow.mean(), table.flow.std()))


@pytest.mark.filterwarnings("ignore:(?s).*took turns")
def test_a_cluster_gives_the_model_of_one_process(folder, whole, table, tmp_path):
    with connect(2, None) as client:

        def fit(estimator, **settings):
            return sk.fit(folder, estimator, scheduler=client, **settings)

        check_listeners(client)
        check_densities(fit, whole, table)
        check_classifiers(fit, whole)
        with pytest.raises(ValueError, match="column 'heat'"):
            fit(sk.KDE(bounds=(0, 1)), columns="heat")
        with pytest.raises(ValueError, match="overlap in time"):
            sk.fit([whole, folder], window=10, time=True, scheduler=client.scheduler.address)
        check_a_killed_worker(client, fit, table, tmp_path / "killed")


def test_the_command_fits_row_groups_on_workers(table, tmp_path):
    table.to_parquet(tmp_path / "log.parquet", row_group_size=500)
    arguments = ["--workers", "2", "--estimator", "gaussian", "--window", "1000"]
    result = CliRunner().invoke(
        main, ["fit", str(tmp_path / "log.parquet"), "-o", str(tmp_path / "m"), *arguments]
    )
    assert "rows: 4,000" in result.stdout
    assert sk.load(tmp_path / "m")["flow"].mu == pytest.approx(table.flow[-1000:].mean())
