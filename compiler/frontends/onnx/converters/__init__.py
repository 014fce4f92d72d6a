"""A converter for each supported ONNX operator. Importing a module registers its converters."""

from tensorglass.runtime.core.discovery import import_folder

import_folder(__name__)
