"""Programs for the tests of memory pools, and workspaces that notice stray writes."""

import numpy as np

import tensorglass as tg

GUARD = 256

# Each softmax is a kernel that cannot work in place. `a` must last until the end.
CHAIN = """
@graph
def main(x: f32[4, 64]):
    a = softmax(x)
    b = softmax(a)
    c = softmax(b)
    d = softmax(c)
    return matmul(a, transpose(d))
"""


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def chain(x):
    return softmax(x) @ softmax(softmax(softmax(softmax(x)))).T


def external(name="ram", **options):
    return tg.WorkspaceMemoryPools([tg.PoolInfo(name, external=True)], **options)


def tensors(trace, function="main"):
    """By name: the pool of each planned tensor, and the tensor."""
    pools = trace.memory[function].pools
    return {each.name: (pool.name, each) for pool in pools for each in pool.tensors}


class Guarded:
    """A machine whose external workspaces are full of garbage before each run."""

    def __init__(self, executable, threads=2):
        buffers, self.spans = executable.allocate_pools(), []
        for pool in executable.pools:
            if pool.external and pool.kind == "workspace":
                whole = np.full(pool.size + 2 * GUARD + pool.alignment, 0xA5, np.uint8)
                start = GUARD + -(whole.ctypes.data + GUARD) % pool.alignment
                # Longer than needed: nothing may be written past the published size.
                buffers[pool.name] = whole[start:]
                self.spans.append((whole, start, start + pool.size))
        self.vm = tg.VirtualMachine(executable, executable.devices, threads=threads, pools=buffers)

    def spoil(self, run):
        for whole, start, end in self.spans:
            noise = np.random.default_rng(run).integers(0, 256, end - start, np.uint8)
            whole[start:end] = noise if run % 2 else 0xFF

    def check_guards(self):
        for whole, start, end in self.spans:
            assert (whole[:start] == 0xA5).all()
            assert (whole[end:] == 0xA5).all()

    def __call__(self, *inputs):
        """Interpreted, recorded, and replayed twice. All four must agree."""
        results = []
        for run in range(4):
            self.spoil(run)
            results.append(self.vm["main"](*inputs))
            self.check_guards()
        for later in results[1:]:
            np.testing.assert_equal(later, results[0])
        return results[0]
