"""A converter for each ATen operator that is left after decomposition.

Where ONNX has the same mathematics, these call the formulas of its converters.
"""

from tensorglass.runtime.core.discovery import import_folder

import_folder(__name__)
