"""Find the inputs whose bytes a kernel's result may take over.

Before:                                 After:
    @kernel                                 @kernel(in_place=(0,))
    def f(x: f32[8], w: f32[8], y):         def f(x: f32[8], w: f32[8], y):
        for i in range(8):                      for i in range(8):
            y[i] = x[i] + w[7 - i]                  y[i] = x[i] + w[7 - i]

That is safe when each element is read only by the statement that replaces it, and that statement
never comes back to the same element. So the proof is about the scheduled loops: a schedule that
accumulates in the result, or whose last tile overlaps the one before, has none.

The mark is only a permission. PlanMemory takes it up where the call is the input's last use.
"""

from dataclasses import replace

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import const
from tensorglass.compiler.arith.walk import loads
from tensorglass.compiler.ir.accesses import Place, flat_index, placed
from tensorglass.compiler.ir.kernel_verifier import same_layout
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, Store, expressions, walk
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass
from tensorglass.compiler.schedule.dependence import carried_dependence
from tensorglass.compiler.target import Target


@kernel_pass(opt_level=2)
def AllowInPlace(kernel: Kernel) -> Kernel:
    """Mark the inputs whose bytes a kernel's result may take over."""
    # Another target's build function may do anything with the loops.
    if not kernel.outputs or (kernel.target and Target(kernel.target).backend.build):
        return kernel
    inputs = _read_only_to_be_replaced(kernel)
    if kernel.in_place:
        # It was proved before the loops were unrolled, which hides the rest of the proof.
        inputs = tuple(at for at in inputs if at in kernel.in_place)
    elif inputs and not _stores_each_element_once(kernel):
        inputs = ()
    return kernel if inputs == kernel.in_place else replace(kernel, in_place=inputs)


def _read_only_to_be_replaced(kernel: Kernel) -> tuple[int, ...]:
    result = kernel.outputs[0]
    suitable = {each for each in kernel.inputs if same_layout(each, result)}
    for stmt in walk(kernel.body) if suitable else ():
        replaced = stmt.target if isinstance(stmt, Store) and stmt.target.buffer == result else None
        for load in (load for expr in expressions(stmt) for load in loads(expr)):
            if load.buffer == result:
                return ()
            if load.buffer in suitable and (
                replaced is None or flat_index(load) is not flat_index(replaced)
            ):
                suitable.remove(load.buffer)
    return tuple(at for at, each in enumerate(kernel.inputs) if each in suitable)


def _stores_each_element_once(kernel: Kernel) -> bool:
    stores = [
        (stmt, place)
        for stmt, place in placed(kernel.body)
        if isinstance(stmt, Store) and stmt.target.buffer == kernel.outputs[0]
    ]
    if len(stores) != 1 or stores[0][0].target.lanes > 1:
        return False
    [(store, place)] = stores
    # Only the store and what is around it matter.
    nest: Body = (Store(store.target, const(0, store.target.dtype)),)
    for condition in place.conditions:
        nest = nest if condition.reads_memory else (If(condition, nest),)
    for depth, loop in reversed(list(enumerate(place.loops))):
        alone = For(loop.var, loop.extent, nest)
        if carried_dependence(alone, Place(place.loops[:depth]).bounds(Bounds())):
            return False
        nest = (alone,)
    return True
