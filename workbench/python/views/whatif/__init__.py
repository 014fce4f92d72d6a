"""What if: change the pipeline or the IR, and compare the branch that comes of it."""

from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.registry import JSON, View
from tensorglass.workbench.views.whatif import changes, editor, outcome, plan

VIEW = View(name="whatif", title="What if", static=outcome.static)

for _answer in (plan.plan, editor.text, outcome.summary, outcome.differences, outcome.kernels):
    VIEW.answers(_answer)

for _action in (
    changes.without,
    changes.restore,
    changes.move,
    changes.insert,
    changes.edit,
    changes.forbid,
    changes.allow,
    # These make no branch, but their answers should not be kept.
    plan.insertable,
    editor.problems,
):
    VIEW.performs(_action)


@VIEW.performs
def script(session: Session, branch: int) -> JSON:
    from tensorglass.workbench.session.script import write_script

    written = write_script(session.trace(branch))
    weights = str(written.weights) if written.weights else None
    return {"text": written.text, "weights": weights, "omissions": written.omissions}
