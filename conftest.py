"""Makes `pytest -m cpu|cuda|npu|dcu` run the op suite. The farm's own tests are `pytest tests`."""

import sys
from pathlib import Path

# After `pip install .`, pytest has imported the installed copy. This folder's ops run with the code beside them.
if (
    "opfarm" in sys.modules
    and Path(sys.modules["opfarm"].__path__[0]).resolve().parent != Path(__file__).resolve().parent
):
    for name in [name for name in sys.modules if name.partition(".")[0] == "opfarm"]:
        del sys.modules[name]

pytest_plugins = ["opfarm.session.plugin"]
