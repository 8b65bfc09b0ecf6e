"""Speaker verification and speaker adaptation for Kaldi recognisers."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so commands start fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
