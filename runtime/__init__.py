"""Everything needed to run a compiled model. Nothing here imports the compiler."""

from tensorglass.runtime.core.hooks import provide_hook

# These methods are carried out by layers above their classes.
provide_hook("executable.assembly", "tensorglass.runtime.cpu.long_compilations:compile_assembly")
provide_hook("executable.export_c", "tensorglass.runtime.export.folder:export_c")
provide_hook("vm.sampler", "tensorglass.runtime.profiling.sampler:Sampler")
provide_hook("cuda.upload", "tensorglass.runtime.cuda.arrays:aligned_upload")
