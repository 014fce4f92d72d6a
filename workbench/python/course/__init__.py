"""Exercises that are judged by what an answer means. This is `tg.course`.

base.py       what an exercise is; `kinds` has the ready-made ones, and `catalog` the lessons' own
judging       runs an answer in a child process, and shrinks a case on which it fails
report.py     the verdict, as plain data; feedback.py shows it
notebook.py   what a lesson's cells call
grading       releases and grades assignments through nbgrader
"""

from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.grading.config import configure_nbgrader
from tensorglass.workbench.course.grading.failures import failures
from tensorglass.workbench.course.kinds.analyses import AnalysisExercise
from tensorglass.workbench.course.kinds.passes import PassExercise
from tensorglass.workbench.course.kinds.planners import PlannerExercise
from tensorglass.workbench.course.kinds.programs import ProgramExercise
from tensorglass.workbench.course.kinds.schedules import ScheduleExercise
from tensorglass.workbench.course.notebook import answer, check, exercise, validate
from tensorglass.workbench.course.random_graphs import random_graph
from tensorglass.workbench.course.report import Report
from tensorglass.workbench.course.sources import source

__all__ = [
    "AnalysisExercise",
    "Exercise",
    "PassExercise",
    "PlannerExercise",
    "ProgramExercise",
    "Report",
    "ScheduleExercise",
    "answer",
    "check",
    "configure_nbgrader",
    "exercise",
    "failures",
    "random_graph",
    "source",
    "validate",
]
