"""What each kind of binding asks of the places of its operands and its results."""

from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, Branch, Closure, GraphFunction, Invoke
from tensorglass.compiler.ir.handles import holds_function
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.ir.virtual_device import ON_HOST, VirtualDevice, place_named
from tensorglass.compiler.placement.problem import Arrow, Domain, Problem, slots_in
from tensorglass.compiler.placement.solver import BOTH, Constraint, Part, Slot


def problem_of(module: IRModule) -> Problem:
    problem = Problem()
    functions = [function for function in module.graphs if not function.is_fused]
    for function in functions:
        name, origins = function.name, function.origins
        params = [problem.new_domain(name, each.name, each.type) for each in function.params]
        results = [problem.new_domain(name, "", each) for each in function.result_types]
        problem.signatures[name] = Arrow(params, results)
        for param, domain in zip(function.params, params, strict=True):
            problem.values[name, param.name] = domain
            reason = f"the parameter {param.name} of {name} is declared on {param.place}"
            problem.state(domain, param.place, reason, origins)
        for at, domain in enumerate(results):
            place = function.place_of_result(at)
            problem.state(domain, place, f"the result of {name} is declared on {place}", origins)
    branches = (b.op for f in functions for b in f.bindings if isinstance(b.op, Branch))
    second_arms = {branch.otherwise for branch in branches}
    for function in functions:
        _Walk(problem, module, function, function.name in second_arms).run()
    return problem


def annotation_of(binding: Binding) -> VirtualDevice:
    return place_named(binding.attrs["device"] or "?")


def buffers_of(callee: Function) -> list[VirtualDevice]:
    """What a kernel, or a fused function, states about its inputs and then its outputs."""
    if isinstance(callee, Kernel):
        return [place_named(f"?/{each.scope}" if each.scope else "?") for each in callee.params]
    results = map(callee.place_of_result, range(len(callee.results)))
    return [*(param.place for param in callee.params), *results]


class _Walk:
    def __init__(
        self, problem: Problem, module: IRModule, function: GraphFunction, is_second_arm: bool
    ) -> None:
        self.problem, self.module, self.function = problem, module, function
        self.name = function.name
        self.producers = function.producers()
        # A value stays with its first use, unless something names its place.
        self.used: set[Operand] = set(function.params) if is_second_arm else set()
        self.used.update(b.args[0] for b in function.bindings if _names_its_operands_place(b))
        self.from_inputs: set[Operand] = set(function.params)
        self.tuples: dict[Operand, Operand] = {}  # for a field, the tuple whose place it shares

    def domain(self, value: Value) -> Domain:
        return self.problem.values[self.name, value.name]

    def run(self) -> None:
        problem, function = self.problem, self.function
        for position, binding in enumerate(function.bindings):
            for value in binding.results:
                domain = problem.new_domain(self.name, value.name, value.type)
                problem.values[self.name, value.name] = domain
            reads_data = binding.op is not ops.shape_of
            if reads_data and not self.from_inputs.isdisjoint(binding.args):
                self.from_inputs.update(binding.results)
            problem.wanted[self.name, position] = self.visit(binding)
        wanted = list(problem.signatures[self.name].results)
        problem.wanted[self.name, len(function.bindings)] = wanted
        for result, domain in zip(function.results, wanted, strict=True):
            self.use(result, domain, None, f"{self.name} returns {result.name}")

    def visit(self, binding: Binding) -> list[Domain]:
        """Return where it wants each of its operands."""
        op, results = binding.op, [self.domain(value) for value in binding.results]
        callee = self.module[op.functions[0]] if op.functions else None
        if isinstance(callee, Kernel) or (callee and callee.is_fused):
            return self.kernel_call(binding, callee)
        for value, domain in zip(binding.results, results, strict=True):
            self.state(domain, value.place, binding, f"{value.name} is placed on {value.place}")
        if isinstance(op, Operator):
            return self.operator(binding, op, results[0])

        args, wanted = binding.args, list[Domain]()
        if isinstance(op, Invoke):
            assert isinstance(args[0], Value)
            arrow = self.domain(args[0])
            wanted.append(arrow)
        else:
            arrow = self.problem.signatures[op.functions[0]]
        assert isinstance(arrow, Arrow)
        if isinstance(op, Branch):
            other = self.problem.signatures[op.otherwise]
            self.require(arrow, other, binding, "the arms of an `if` share their places")
            slots = [slot for domain in arrow.results for slot in slots_in(domain)]
            wanted.append(slots[0] if slots else self.new_slot(binding))
            self.use(args[0], wanted[0], binding, f"an `if` is with its condition, {args[0].name}")
        called = args[0].name if isinstance(op, Invoke) else op.functions[0]
        for arg, param in zip(args[len(wanted) :], arrow.params, strict=False):
            self.use(arg, param, binding, f"{arg.name} is passed to {called}")
            wanted.append(param)
        returned = arrow.results
        if isinstance(op, Closure):
            returned = [Arrow(arrow.params[len(args) :], arrow.results)]
        for value, domain in zip(binding.results, returned, strict=True):
            self.require(self.domain(value), domain, binding, f"{value.name} comes from {called}")
        return wanted

    def operator(self, binding: Binding, op: Operator, here: Domain) -> list[Domain]:
        result, args = binding.result, binding.args
        if op is ops.on_device:
            return [self.annotation(binding, here)]
        if op is ops.device_copy:
            return [self.copy(binding, here)]
        if op is ops.shape_of:
            self.state(here, ON_HOST, binding, f"{result.name} is a shape, so it is on the host")
            return [self.domain(args[0]) if isinstance(args[0], Value) else here]
        if op is ops.tuple_item and isinstance(args[0], Value):
            self.tuples[result] = self.tuples.get(args[0], args[0])
            if result.place.is_open:
                reason = f"{result.name} is a field of {args[0].name}"
                self.require(here, self.domain(args[0]), binding, reason)
                return [self.domain(args[0])]
        if op is ops.alloc_storage:
            place = annotation_of(binding)
            self.state(here, place, binding, f"{result.name} is allocated on {place}")
        moves_no_data = op.is_view or op.takes_handles
        if isinstance(here, Slot) and not moves_no_data:
            self.note_computation(binding, here)
        home = here if isinstance(here, Slot) else self.new_slot(binding)
        if home != here:
            self.require(here, home, binding, f"{result.name} was in a tuple")
        wanted: list[Domain] = []
        for at, arg in enumerate(args):
            if at in op.host_inputs:
                wanted.append(self.new_slot(binding))
                self.state(wanted[-1], ON_HOST, binding, f"{op.name} reads sizes on the host")
                self.used.add(arg)
            else:
                wanted.append(home)
            self.use(arg, wanted[-1], binding, f"{result.name} = {op.name}(...) reads {arg.name}")
        return wanted

    def annotation(self, binding: Binding, here: Domain) -> Domain:
        """Its slot is that of the annotated value. What it says of consumers, `use` takes up."""
        [body], place = binding.args, annotation_of(binding)
        if binding.attrs["constrain_body"]:
            self.state(here, place, binding, f"on_device puts {body.name} on {place}")
        self.use(body, here, binding, f"{binding.result.name} is {body.name}", is_exact=True)
        return here

    def copy(self, binding: Binding, here: Domain) -> Domain:
        [source], src, dst = binding.args, *(place_named(binding.attrs[k]) for k in ("src", "dst"))
        if binding.result.place.is_open:
            self.state(here, dst, binding, f"device_copy makes {binding.result.name} on {dst}")
        elif isinstance(source, Value):
            return self.domain(source)  # one that was planned follows its operand, should that move
        wanted = self.new_slot(binding)
        self.state(wanted, src, binding, f"device_copy takes its operand from {src}")
        self.use(source, wanted, binding, f"{source.name} is the source of a copy", is_exact=True)
        return wanted

    def kernel_call(self, binding: Binding, callee: Function) -> list[Domain]:
        """All is on one device, but each buffer has a scope of its own."""
        outputs = [self.domain(value) for value in binding.results]
        inputs: list[Domain] = [self.new_slot(binding) for _ in binding.args]
        slots, buffers = [*inputs, *outputs], buffers_of(callee)
        for slot, place in zip(slots, buffers, strict=True):
            reason = f"{callee.name} declares a buffer on {place}"
            self.problem.state(slot, place, reason, callee.origins or binding.origins)
            if slot != slots[-1]:
                reason = f"{callee.name} runs on one device"
                self.problem.require(slot, slots[-1], reason, binding.origins, [Part.DEVICE])
        for value, slot, buffer in zip(
            binding.results, outputs, buffers[len(inputs) :], strict=True
        ):
            place = value.place.device_only() if buffer.memory_scope else value.place
            self.state(slot, place, binding, f"{value.name} is placed on {place}")
            self.note_computation(binding, next(slots_in(slot)))
        for arg, slot in zip(binding.args, inputs, strict=True):
            self.use(arg, slot, binding, f"{callee.name} reads {arg.name}", is_buffer=True)
        return inputs

    def use(
        self,
        operand: Operand,
        wanted: Domain,
        user: Binding | None,
        reason: str,
        is_exact: bool = False,
        is_buffer: bool = False,
    ) -> None:
        """`user` is None for the function's result. An exact use names the operand's own place."""
        if isinstance(operand, Constant):
            return
        problem, producer, source = self.problem, self.producers.get(operand), self.domain(operand)
        origins = (user or producer or self.function).origins
        if isinstance(source, Arrow) or isinstance(wanted, Arrow) or holds_function(operand.type):
            problem.require(source, wanted, reason, origins)  # a function cannot be copied
            return
        problem.uses.append((source, wanted))
        strength: list[Constraint] | None
        if producer and producer.op is ops.on_device:
            strength = self.use_of_annotation(producer, wanted, is_returned=user is None)
        elif is_exact:
            strength = problem.required
        elif _has_own_place(producer) or _is_placed_operator(user, self.module):
            strength = problem.borders
        else:
            is_fixed = not operand.place.is_open or (producer and producer.op is ops.device_copy)
            is_first = self.tuples.get(operand, operand) not in self.used
            is_for_host = user and isinstance(user.op, Operator) and user.op.host_inputs
            is_hard = is_first or (is_fixed and not is_for_host)
            strength = problem.required if is_hard else problem.shared
            self.used.add(self.tuples.get(operand, operand))
        parts: Sequence[Part] = BOTH
        if strength is not None and (is_buffer or self.fills_stated_buffer(operand)):
            problem.buffers.append(Constraint(reason, origins, source, wanted, [Part.SCOPE]))
            parts = [Part.DEVICE]
        if strength is not None:
            strength.append(Constraint(reason, origins, source, wanted, parts))

    def use_of_annotation(
        self, annotation: Binding, wanted: Slot, is_returned: bool
    ) -> list[Constraint] | None:
        """How strongly the consumer is tied to the annotated value, if at all."""
        fixes_body, place = annotation.attrs["constrain_body"], annotation_of(annotation)
        if annotation.attrs["constrain_result"] or (fixes_body and is_returned):
            reason = f"on_device puts the consumer of {annotation.args[0].name} on {place}"
            self.state(wanted, place, annotation, reason)
            return self.problem.required if fixes_body else self.problem.relaxed
        return None if fixes_body else self.problem.relaxed

    def fills_stated_buffer(self, value: Value) -> bool:
        producer = self.producers.get(value)
        callee = _kernel_called(producer, self.module)
        if producer is None or callee is None:
            return False
        position = len(producer.args) + producer.results.index(value)
        return bool(buffers_of(callee)[position].memory_scope)

    def note_computation(self, binding: Binding, slot: Slot) -> None:
        """Work on constants or on shapes alone is free to go wherever its result is wanted."""
        if binding.results[0].place.is_open and binding.results[0] in self.from_inputs:
            self.problem.computations.append(slot)

    def new_slot(self, binding: Binding) -> Slot:
        return self.problem.new_slot(self.name, binding.results[0].name if binding.results else "")

    def state(self, domain: Domain, place: VirtualDevice, binding: Binding, reason: str) -> None:
        self.problem.state(domain, place, reason, binding.origins)

    def require(self, a: Domain, b: Domain, binding: Binding, reason: str) -> None:
        self.problem.require(a, b, reason, binding.origins)


def _names_its_operands_place(binding: Binding) -> bool:
    is_on = binding.op is ops.on_device and binding.attrs["constrain_body"]
    return is_on or binding.op is ops.device_copy


def _has_own_place(binding: Binding | None) -> bool:
    if binding is None:
        return False
    return binding.op is ops.shape_of or any(not each.place.is_open for each in binding.results)


def _is_placed_operator(binding: Binding | None, module: IRModule) -> bool:
    """A call of a graph function is not: its arguments go to its parameters, wherever it is."""
    is_operator = binding and (isinstance(binding.op, Operator) or _kernel_called(binding, module))
    return bool(is_operator) and _has_own_place(binding)


def _kernel_called(binding: Binding | None, module: IRModule) -> Function | None:
    callee = module[binding.op.functions[0]] if binding and binding.op.functions else None
    return callee if isinstance(callee, Kernel) or (callee and callee.is_fused) else None
