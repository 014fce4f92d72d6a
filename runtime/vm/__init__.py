"""The register machine that runs an executable."""

from tensorglass.runtime.vm.machine import VirtualMachine

__all__ = ["VirtualMachine"]
