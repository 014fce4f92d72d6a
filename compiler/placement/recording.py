"""Writing a solved placement into the IR: a place on each value, and a copy at each crossing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.accesses import with_param_scopes
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction, Invoke
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.offsets import with_offsets
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.ir.virtual_device import ON_HOST, UNCONSTRAINED, VirtualDevice
from tensorglass.compiler.placement.problem import Arrow, Domain, Problem
from tensorglass.compiler.placement.solver import Solver
from tensorglass.compiler.target import Targets
from tensorglass.runtime.core.devices import GLOBAL


@dataclass(frozen=True)
class Copy:
    function: str
    value: str  # what is copied
    name: str  # of the copy
    src: VirtualDevice
    dst: VirtualDevice
    nbytes: Dim
    reason: str
    origins: Origins

    def __str__(self) -> str:
        size = f"{self.nbytes:,}" if isinstance(self.nbytes, int) else self.nbytes
        return f"{self.value} is copied from {self.src} to {self.dst}, {size} bytes: {self.reason}."


class Recorder:
    def __init__(
        self, source: IRModule, problem: Problem, solver: Solver, targets: Targets
    ) -> None:
        self.source, self.problem, self.solver, self.targets = source, problem, solver, targets
        self.copies: list[Copy] = []
        self.kernels: dict[tuple[str, str, tuple[str, ...]], Kernel] = {}
        self.kernel_names = NameSupply(source.functions)
        self.called: set[str] = set()
        self._places: dict[VirtualDevice, VirtualDevice] = {}
        graphs = [_Rewrite(self, f).run() for f in source.graphs if not f.is_fused]
        self.module = source.with_functions([*graphs, *self.kernels.values()])

    def place(self, domain: Domain) -> VirtualDevice:
        """The build's own target is left out, so that the IR can be compiled for another."""
        place = UNCONSTRAINED if isinstance(domain, Arrow) else self.solver.place(domain)
        if place not in self._places:
            usual = {each.kind: each for each in (self.targets.host, *self.targets.given)}
            is_usual = place.target == usual.get(place.device_type or "")
            self._places[place] = place.without_target() if is_usual else place
        return self._places[place]

    def kernel_for(self, kernel: Kernel, places: Sequence[VirtualDevice]) -> Kernel:
        """A kernel takes the target and the scopes of its call. Calls that differ get a clone."""
        home = places[-1] if places else ON_HOST
        is_default = home.device_type == ON_HOST.device_type and home.target is None
        target = None if is_default else home.canonicalise(self.targets).target
        scopes = tuple(
            buffer.scope or ("" if place.memory_scope == GLOBAL else place.memory_scope)
            for buffer, place in zip(kernel.params, places, strict=True)
        )
        key = (kernel.name, target.description if target else "", scopes)
        if key not in self.kernels:
            made = kernel
            if (kernel.target, tuple(buffer.scope for buffer in kernel.params)) != key[1:]:
                made = replace(with_param_scopes(kernel, scopes), target=key[1])
            if kernel.name in self.called:
                hint = "_".join(filter(None, [kernel.name, home.device_type, home.memory_scope]))
                made = replace(made, name=self.kernel_names.fresh(hint))
            self.called.add(kernel.name)
            self.kernels[key] = made
        return self.kernels[key]


class _Rewrite:
    def __init__(self, recorder: Recorder, function: GraphFunction) -> None:
        self.recorder, self.function, self.name = recorder, function, function.name
        self.builder = GraphBuilder.for_rewriting(function)
        # For each old value, what stands for it now, and where that is.
        self.now: dict[Operand, tuple[Operand, VirtualDevice]] = {}
        self.made: dict[tuple[Operand, VirtualDevice], Operand] = {}  # the copies

    def run(self) -> GraphFunction:
        function = self.function
        params = tuple(map(self.define, function.params))
        for position, binding in enumerate(function.bindings):
            self.rewrite(binding, self.wanted(position))
        places, producers = self.wanted(len(function.bindings)), function.producers()
        results = tuple(
            self.brought(
                each, place, f"{self.name} returns it", producers.get(each, function).origins
            )
            for each, place in zip(function.results, places, strict=True)
        )
        planned = replace(
            function,
            params=params,
            bindings=tuple(self.builder.bindings),
            results=results,
            result_places=() if all(place.is_open for place in places) else tuple(places),
        )
        # A plan of memory holds only for the places and the lifetimes that it was made for.
        return function if planned == function else with_offsets(planned, {})

    def wanted(self, position: int) -> list[VirtualDevice]:
        return list(map(self.recorder.place, self.recorder.problem.wanted[self.name, position]))

    def place(self, value: Value) -> VirtualDevice:
        return self.recorder.place(self.recorder.problem.values[self.name, value.name])

    def define(self, value: Value) -> Value:
        placed = replace(value, place=self.place(value))
        self.now[value] = placed, placed.place
        return placed

    def rewrite(self, binding: Binding, wanted: list[VirtualDevice]) -> None:
        op, origins = binding.op, binding.origins
        is_annotation = op is ops.on_device
        reason = "on_device wants it there" if is_annotation else f"{op.name} reads it there"
        args = tuple(
            # Bytecode cannot tell where a closure wants a constant, so that starts on the host.
            self.copied(arg, ON_HOST, place, reason, origins)
            if isinstance(op, Invoke) and isinstance(arg, Constant)
            else self.brought(arg, place, reason, origins)
            for arg, place in zip(binding.args, wanted, strict=True)
        )
        if is_annotation:
            self.now[binding.result] = args[0], wanted[0]
        elif op is ops.device_copy:
            place, reason = self.place(binding.result), "the program says so"
            copy = self.copied(args[0], wanted[0], place, reason, origins, binding.result.name)
            self.now[binding.result] = copy, place
        else:
            results = tuple(map(self.define, binding.results))
            callee = self.recorder.source[op.name] if isinstance(op, FunctionRef) else None
            if isinstance(callee, Kernel):
                places = [*wanted, *(result.place for result in results)]
                op = FunctionRef(self.recorder.kernel_for(callee, places).name)
            self.builder.bindings.append(Binding(results, op, args, binding.attrs, origins))

    def brought(
        self, operand: Operand, place: VirtualDevice, reason: str, origins: Origins
    ) -> Operand:
        """A constant is wherever it is wanted, unless an annotation has put it elsewhere."""
        current, src = self.now.get(operand, (operand, place))
        return self.copied(current, src, place, reason, origins)

    def copied(
        self,
        operand: Operand,
        src: VirtualDevice,
        dst: VirtualDevice,
        reason: str,
        origins: Origins,
        name: str = "",
    ) -> Operand:
        if src == dst or src.is_open or (src.location, src.target) == (dst.location, dst.target):
            return operand
        if (operand, dst) not in self.made:
            name = name or self.builder.names.fresh(
                f"{operand.name}_{dst.location}".replace(":", "")
            )
            copy = self.made[operand, dst] = Value(name, operand.type, place=dst)
            attrs = Attrs({"src": str(src), "dst": str(dst)})
            self.builder.bindings.append(
                Binding((copy,), ops.device_copy, (operand,), attrs, origins)
            )
            size = operand.type.nbytes
            self.recorder.copies.append(
                Copy(self.name, operand.name, name, src, dst, size, reason, origins)
            )
        return self.made[operand, dst]
