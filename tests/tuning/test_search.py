"""The tuners and the sharing of a budget, on made-up times."""

import sys
from dataclasses import replace
from statistics import median

import numpy as np
import pytest
from support.tuning import Describer, Surveyor, landscape, layers, stand_ins

import tensorglass as tg
from tensorglass.compiler.diagnostics import progress
from tensorglass.compiler.tuning.campaign import TUNERS, Campaign


def configs(records):
    return [tuple(record.knobs.values()) for record in records]


@pytest.mark.parametrize("name", TUNERS)
def test_a_search_repeats_with_its_seed_and_tries_nothing_twice(name):
    def search(seed):
        batches = []
        tuner = TUNERS[name](landscape.task(5), random_state=seed)
        records = tuner.tune(140, callbacks=[batches.append], **stand_ins())
        assert list(map(len, batches)) == [64, 64, 12]
        return configs(records)

    first = search(1)
    assert len(set(first)) == 140 and first[0] == (0, 0, 0, 0)
    assert first == search(1) and (first == search(2)) == (name == "grid")


@pytest.mark.parametrize("name", TUNERS)
def test_a_small_space_is_measured_whole(name):
    @tg.tuning.template
    def few(knobs, peak):
        knobs.define_knob("a", range(21))
        return landscape(0)

    tuner = TUNERS[name](few.task(9), batch_size=8)
    assert sorted(configs(tuner.tune(100, **stand_ins()))) == [(a,) for a in range(21)]
    assert tuner.best.knobs == {"a": 9} and tuner.tune(5, **stand_ins()) == []


def test_the_grid_goes_in_index_order_and_stops_early_at_a_batch_boundary():
    task = landscape.task(0)  # whose default is its best
    records = tg.tuning.GridTuner(task, batch_size=10).tune(500, early_stopping=25, **stand_ins())
    assert [task.space.index(record.knobs) for record in records] == list(range(30))


def test_learning_beats_chance():
    def late_costs(name, trials):
        records = TUNERS[name](landscape.task(5)).tune(trials, **stand_ins())
        return median(record.cost for record in records[-64:])

    chance = late_costs("random", 64)
    assert late_costs("xgb", 128) < 0.6 * chance and late_costs("genetic", 500) < 0.8 * chance


def test_history_is_skipped_and_other_workloads_teach_the_model_even_with_no_features():
    task = landscape.task(5)
    earlier = tg.tuning.RandomTuner(landscape.task(6)).tune(200, **stand_ins())
    earlier[::2] = [replace(record, features={}) for record in earlier[::2]]
    own = tg.tuning.GridTuner(task).tune(1, **stand_ins())
    taught, untaught = tg.tuning.XGBTuner(task), tg.tuning.XGBTuner(task)
    taught.load_history(earlier + own)
    first = [tuner.tune(32, **stand_ins()) for tuner in (taught, untaught)]
    assert not set(configs(first[0])) & set(configs(own))
    assert median(r.cost for r in first[0]) < 0.8 * median(r.cost for r in first[1])
    assert any(record.predicted for record in first[0])


def tune(tasks, trials, **options):
    batches = []
    options = {"tuner": "random", "log": None, **stand_ins(), **options}
    outcome = tg.tune(tasks, trials=trials, callbacks=[batches.append], **options)
    return outcome, [batch for batch in batches if not batch[0].is_verdict]


def test_the_budget_goes_where_the_time_is_or_else_round():
    tasks = [landscape.task(3), replace(landscape.task(4), weight=50)]
    outcome, batches = tune(tasks, 80)
    assert {len(batch) for batch in batches} == {10}  # a quarter of an equal share
    assert [batch[0].workload[1] for batch in batches] == [4, 3, 4, 4, 4, 4, 4, 4]
    assert outcome.table().splitlines()[2].split()[:3] == ["landscape(4)", "50", "70"]
    _, batches = tune(tasks, 80, sharing="round-robin")
    assert sorted(batch[0].workload[1] for batch in batches) == [3] * 4 + [4] * 4


def test_a_task_that_stops_early_gives_up_its_share():
    tasks = [landscape.task(0), landscape.task(7)]
    _, batches = tune(tasks, 16, tuner="grid", sharing="round-robin", early_stopping=1)
    assert [batch[0].workload[1] for batch in batches] == [0, 7, 7, 7, 7, 7]


def test_a_second_run_carries_on_from_the_log(tmp_path):
    task, log = landscape.task(5), tmp_path / "log"
    for _ in range(2):
        [winner], _ = tune(task, 20, log=log)
    trials = [record for record in tg.tuning.load_records(log) if not record.is_verdict]
    assert len(set(configs(trials))) == len(trials) == 40
    assert winner.cost == pytest.approx(min(record.cost for record in trials))
    assert winner.default_cost == pytest.approx(0.021)
    assert tg.tuning.pick_best(log, tmp_path / "best") == [winner]


def test_a_winner_that_was_only_lucky_is_not_kept():
    class Noisy(Surveyor):
        random = np.random.default_rng(0)

        def race(self, task, candidates, rounds):
            return [tg.tuning.Result(tuple(self.random.uniform(1, 2, rounds))) for _ in candidates]

    task = landscape.task(5)
    outcome, batches = tune(task, 20, builder=Describer(), runner=Noisy())
    assert min(record.cost for batch in batches for record in batch) < batches[0][0].cost
    assert outcome[0].knobs == task.space[0] and "the default stays" in outcome.table()


def test_lucky_later_trials_do_not_oust_a_confirmed_winner(tmp_path):
    class Flattering(Surveyor):
        def run(self, task, candidates):
            for position, built in enumerate(candidates):  # the worst look best
                yield position, tg.tuning.Result((1e-7 / self.cost(task, built),))

    task, log = landscape.task(5), tmp_path / "log.jsonl"
    [first] = tg.tune(task, trials=20, tuner="random", log=log, **stand_ins())
    assert first.cost < first.default_cost
    later = {"builder": Describer(), "runner": Flattering(threads=1)}
    [second] = tg.tune(task, trials=40, tuner="random", log=log, **later)
    assert second.cost <= first.cost * 1.000001


def test_one_thread_cannot_choose_how_threads_share_the_work():
    task = tg.tuning.extract_tasks(layers()[0])[0]
    spaces = [
        Campaign([task], "grid", Describer(), Surveyor(threads=n)).tuners[0].space for n in (1, 2)
    ]
    assert ["grain" in space.knobs for space in spaces] == [False, True]


def test_progress_updates_in_place(monkeypatch):
    lines = []
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_open_line", lambda: lines.append)
    tune([landscape.task(1), landscape.task(2)], 8)
    assert lines[1].startswith(
        "Tuning: task 2/2 [#####...............] 2/8 trials, 0.0 GFLOPS, best"
    )
    assert lines[-1] == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": -1}, "trials must be"),
        ({"tuner": "best"}, "Use 'xgb' or"),
        ({"seconds": 0}, "seconds must be"),
        ({"key": "board"}, "Add executor="),
        ({"executor": 5}, "a Dask client"),
        ({"target": "cpu -arch=cortex-m4"}, "cannot be measured here"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message):
    with pytest.raises(tg.Error, match=message):
        tg.tune(landscape.task(1) if "target" not in options else landscape(1).kernel, **options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(ImportError, match=r"tensorglass\[tune\]"):
        tg.tune(landscape.task(1), log=None)
