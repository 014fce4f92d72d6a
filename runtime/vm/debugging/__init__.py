"""The parts of the debugger, which runtime/vm/debugger.py puts together."""
