"""The PyTorch importer. This is where `tg.from_torch` comes from. Importing it imports torch."""

from tensorglass.compiler.frontends.pytorch.requirement import require_torch

require_torch()
