"""Train small models on tables at the speed of the processor, and choose among them honestly."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so `foldwise --help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
