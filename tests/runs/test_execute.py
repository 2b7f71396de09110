"""Schedules, clusters, options and the target precision."""

import socket
import subprocess
import sys
from collections import Counter

import pytest
from harness import assert_right, assert_same, contents, driving
from hypothesis import given, settings
from hypothesis import strategies as st

import difsim
from difsim import DifsimError
from difsim.design import Condition
from difsim.execute import dry_run, precision
from difsim.execute.backlog import Backlog
from difsim.store import manifest, planned
from difsim.store.pages import Page, Piece


def test_any_schedule_gives_the_same_results(study, study_file, tmp_path):
    difsim.run(study, tmp_path / "one", workers=1)
    with driving(study_file, "--workers", 2, cwd=tmp_path) as driver:
        driver.finish()
    assert "True positive rate" in driver.output
    with driving(study_file, "--cells-per-task", 1, "--out", tmp_path / "cells") as driver:
        driver.finish()
    assert_right(tmp_path / "one")
    assert_same(tmp_path / "one", tmp_path / "small.zarr")
    assert_same(tmp_path / "one", tmp_path / "cells")


def test_a_script_needs_no_main_guard_and_may_have_a_running_loop(study_file, out, tmp_path):
    (tmp_path / "script.py").write_text("""
import asyncio, difsim
print("top")
async def cell():
    difsim.run("small.toml", workers=1, quiet=True)
asyncio.run(cell())
""")
    with driving("script.py", command=[sys.executable], cwd=tmp_path) as driver:
        assert driver.finish() == ""
    assert driver.output == "top\n"
    assert_right(out)


def test_a_worker_imports_little():
    script = "import sys, difsim.execute.task; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "pydantic", "xarray", "zarr"}.intersection(imported)


def test_an_exception_outside_any_method_is_named(run, study, out, monkeypatch):
    monkeypatch.setattr("difsim.cells.compute", lambda block: 1 / 0)
    with pytest.raises(DifsimError, match="A worker raised ZeroDivisionError"):
        run(study, out)


def test_workers_need_not_see_the_store(run, study, out, monkeypatch):
    def unreachable(files, folder):
        sent.append(files)
        raise FileNotFoundError(folder)

    sent = []
    monkeypatch.setattr("difsim.execute.task.stage", unreachable)
    monkeypatch.setattr(manifest, "_CHUNK_REPLICATIONS", (4,))
    run(study, out)
    assert sent
    assert_right(out)


def test_joining_a_scheduler_leaves_it_running(client, study, out):
    difsim.run(study, out, scheduler=client.scheduler.address)
    assert_right(out)
    assert client.submit(abs, -1).result() == 1


def test_an_absent_scheduler_is_named(study, out, monkeypatch):
    monkeypatch.setattr("difsim.execute.pools.JOIN_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(DifsimError, match=f"Cannot join the scheduler at {address}"):
            difsim.run(study, out, scheduler=address)


def test_workers_of_another_version_are_refused(run, study, out, monkeypatch):
    monkeypatch.setattr("difsim.execute.task.software", lambda: "difsim 0.0.1")
    with pytest.raises(DifsimError, match=r"A worker has difsim 0\.0\.1, but this run has difsim"):
        run(study, out)
    assert not difsim.open(out).status.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "--workers should be"),
        ({"workers": 100_000}, "--workers should be"),
        ({"cells_per_task": 0}, "--cells-per-task should be"),
        ({"workers": 2, "cluster": "slurm"}, "give only one"),
        ({"cluster": "slrum"}, "Did you mean 'slurm'"),
        ({"max_jobs": 3}, "--cluster"),
        ({"first_replication": -1}, "--first-replication should be"),
        ({"target_mcse": 0}, "above 0"),
        ({"target_mcse": float("nan")}, "above 0"),
        ({"target_mcse": 0.1, "max_replications": 5}, "--max-replications should be"),
        ({"max_replications": 50}, "--target-mcse"),
        ({"client": "tcp://somewhere"}, "distributed.Client"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_made(study, out, options, message):
    with pytest.raises(DifsimError, match=message):
        difsim.run(study, out, **options)
    assert not out.exists()


def test_each_condition_stops_at_the_target_precision(run, study, out, tmp_path, computed):
    study = study.replace(data={"dif_percent": [0, 40]})
    ds = run(study, out, target_mcse=0.03)
    outcomes = ds.dif.outcomes()
    assert all(outcomes[f"{rate}_mcse"].max() <= 0.03 for rate in precision.RATES)
    counts = planned(ds).sum("replication").values
    assert counts[0] != counts[1]
    assert precision.FEWEST < counts.max() < 1.15 * 0.25 / 0.03**2  # a rate's variance <= 0.25
    assert len(computed) == 2 * counts.sum()
    assert_right(out)

    run(study.replace(replications=130), tmp_path / "resumed")
    run(study, tmp_path / "resumed", target_mcse=0.03)
    assert_same(out, tmp_path / "resumed")


def test_the_cap_on_replications_is_kept_and_reported(run, study, out, capsys):
    ds = run(study, out, target_mcse=0.001, max_replications=150)
    assert ds.sizes["replication"] == 150
    assert "2 of the conditions reached 150 replications" in capsys.readouterr().err


def test_a_dry_run_estimates_and_writes_nothing(run, study, out, tmp_path):
    study, before = study.replace(replications=500), contents(tmp_path)
    report = dry_run(study, out, cluster="slurm")
    assert contents(tmp_path) == before
    assert "Cells to compute: 2,000" in report
    assert "core-hours" in report
    assert "#SBATCH -N 1" in report
    run(study, out)
    estimate = float(report.split("store size: ")[1].split(" kiB")[0]) * 1024
    size = sum(file.stat().st_size for file in out.glob("*/c.*.*"))
    assert estimate == pytest.approx(size, rel=0.25)
    assert "Cells to compute: 4\n" in dry_run(study.replace(replications=501), out)


def backlog_of(lengths, cells_per_task=None):
    pieces = [Piece(Page(0, i), range(n), (0, 1, 2)) for i, n in enumerate(lengths)]
    return pieces, Backlog(pieces, [Condition(n_reference=9, n_focal=9, n_items=5)], cells_per_task)


def cells_of(pieces):
    return Counter((p.page, r, m) for p in pieces for r in p.replications for m in p.methods)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    lengths=st.lists(st.integers(1, 60), min_size=1, max_size=5),
    cells_per_task=st.none() | st.integers(1, 20),
    cost=st.floats(1e-5, 100),
    n_workers=st.integers(1, 300),
)
def test_a_backlog_hands_out_each_cell_once(lengths, cells_per_task, cost, n_workers):
    pieces, backlog = backlog_of(lengths, cells_per_task)
    taken = []
    while backlog:
        task = backlog.take(n_workers, several=True)
        assert not cells_per_task or sum(piece.n_cells for piece in task) <= cells_per_task
        backlog.record(task[0], cost * len(task[0].replications))
        taken += task
    assert cells_of(taken) == cells_of(pieces)
    assert backlog.n_cells == 0


@pytest.mark.parametrize(
    ("n_pages", "cost", "n_workers", "n_datasets"),
    [(50, 0.001, 2, 2000), (50, 0.02, 2, 100), (50, 60, 2, 1), (9000, 0.001, 200, 10_000)],
)
def test_tasks_are_sized_by_measured_time(n_pages, cost, n_workers, n_datasets):
    pieces, backlog = backlog_of([1000] * n_pages)
    backlog.record(pieces[0], 1000 * cost)
    task = backlog.take(n_workers, several=True)
    assert sum(len(piece.replications) for piece in task) == n_datasets
