"""Stand-ins that let Python get past the annotations of a decorated function.

Python evaluates `x: f32["n", 8]` when it defines the function, before the decorator reads the
source. These objects accept any subscript and any `@ "/scope"`, and are otherwise unused.
"""


class Annotation:
    """A type in the annotations of a `@graph` or `@kernel` function, as in `f32["n", 8]`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, _: object) -> "Annotation":
        return self

    def __matmul__(self, _: object) -> "Annotation":
        return self

    def __repr__(self) -> str:
        return self._name


bf16, f16, f32, f64 = map(Annotation, ("bf16", "f16", "f32", "f64"))
i8, i16, i32, i64 = map(Annotation, ("i8", "i16", "i32", "i64"))
u8, u16, u32, u64 = map(Annotation, ("u8", "u16", "u32", "u64"))
bool = Annotation("bool")
index = Annotation("index")
Out = Annotation("Out")
