"""Check: run every stage, name the first wrong pass, and show a small program that it gets wrong.

The front end asks for the work a slice at a time, so the kernel stays free between slices, and
stopping is just not asking again. The Export button gets its file in the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorglass.compiler.driver.checking.blame import Blame
from tensorglass.compiler.driver.checking.work import Job
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.check.counterexample import counterexample_html
from tensorglass.workbench.views.check.verdicts import headline_html, stages_html
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.report import report_name, report_text


def _static(session: Session, state: State) -> str:
    trace = session.trace(state["branch"])
    if trace.last_blame is None:
        return "<p>This compilation has not been checked.</p>"
    example = counterexample_html(session, trace.last_blame, with_data=False)
    return headline_html(trace, trace.last_blame, is_running=False) + example


def _offline(session: Session) -> Iterator[Question]:
    # A counterexample's data may be weights, which never go into a report.
    return (("latest", {"branch": i, "with_data": False}) for i in range(len(session.branches)))


VIEW = View(name="check", title="Check", static=_static, offline=_offline)


@dataclass
class _Jobs:
    checks: dict[int, tuple[Blame, Job[None]]] = field(default_factory=dict)  # by branch
    report: Job[str] | None = None


def _jobs(session: Session) -> _Jobs:
    return session.remember("check jobs", _Jobs)


@VIEW.performs
def latest(session: Session, branch: int, with_data: bool) -> JSON:
    """The last check of a branch, made here or from Python. None if there was none."""
    trace = session.trace(branch)
    if (blame := trace.last_blame) is None:
        return None
    html = headline_html(trace, blame, is_running=False) + stages_html(trace, blame)
    return {
        "html": html + counterexample_html(session, blame, with_data),
        "text": "\n".join([str(blame), "", blame.reproducer if with_data else ""]).strip(),
    }


@VIEW.performs
def start(session: Session, branch: int) -> JSON:
    """Inputs that the user gave for this compilation, on any branch, are used again."""
    trace = session.trace(branch)
    earlier = (each.last_blame for each in (trace, *session.branches))
    given = next((each.source_inputs for each in earlier if each and not each.is_seeded), None)
    blame = trace.last_blame = Blame(trace.context, given)
    _jobs(session).checks[branch] = blame, Job(blame.investigate(trace))
    return None


@VIEW.performs
def advance(session: Session, branch: int) -> JSON:
    """Work for a moment. None once there is nothing more to do."""
    trace = session.trace(branch)
    blame, job = _jobs(session).checks.pop(branch, (None, None))
    if blame is None or job is None or blame is not trace.last_blame:
        return None
    job.advance()
    if job.is_over:
        return None
    _jobs(session).checks[branch] = blame, job
    html = headline_html(trace, blame, is_running=True) + stages_html(trace, blame)
    return {"activity": job.activity, "html": html}


@VIEW.performs
def stop(session: Session, branch: int) -> JSON:
    """What was found so far stays."""
    _jobs(session).checks.pop(branch, None)
    return None


@VIEW.performs
def report(session: Session, restart: bool = True) -> JSON:
    """Work on the exported file for a moment. The last answer holds it."""
    jobs = _jobs(session)
    job = Job(report_text(session)) if restart or jobs.report is None else jobs.report
    jobs.report = None
    job.advance()
    if job.is_over:
        return {"name": report_name(session), "html": job.result}
    jobs.report = job
    return {"activity": job.activity}
