"""Tuning: measure other schedules of a kernel, and record the fastest for later builds.

tasks        what to tune: a user's template, or a kernel that `extraction` finds in a model
tuners       which configs of its `space` to try; `boosting` is the one with a cost model
builder      compiles them, in processes of their own
runner       checks and times them, here or on a `cluster`
campaign     shares a budget among tasks, and confirms the winners
"""

from tensorglass.compiler.records.history import apply_history_best
from tensorglass.compiler.records.logs import load_records, log_to_file, pick_best
from tensorglass.compiler.records.record import ErrorNo, Record, Result, TuningWarning
from tensorglass.compiler.strategies.knobs import InstantiationError, Knobs
from tensorglass.compiler.tuning.boosting import XGBTuner
from tensorglass.compiler.tuning.builder import Builder
from tensorglass.compiler.tuning.cluster import ClusterRunner, NoDeviceError
from tensorglass.compiler.tuning.extraction import extract_tasks
from tensorglass.compiler.tuning.runner import Runner
from tensorglass.compiler.tuning.tasks import Task, template
from tensorglass.compiler.tuning.tuners import GeneticTuner, GridTuner, RandomTuner, Tuner

__all__ = [
    "Builder",
    "ClusterRunner",
    "ErrorNo",
    "GeneticTuner",
    "GridTuner",
    "InstantiationError",
    "Knobs",
    "NoDeviceError",
    "RandomTuner",
    "Record",
    "Result",
    "Runner",
    "Task",
    "Tuner",
    "TuningWarning",
    "XGBTuner",
    "apply_history_best",
    "extract_tasks",
    "load_records",
    "log_to_file",
    "pick_best",
    "template",
]
