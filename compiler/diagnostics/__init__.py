"""How the compiler speaks to its user: source spans, errors, warnings and remarks."""

from tensorglass.compiler.diagnostics.backtrace import install_handlers

install_handlers()
