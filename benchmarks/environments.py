"""One virtual environment per peer, since their requirements conflict."""

import os
import subprocess
import sys
from pathlib import Path

# Each inner list is one `pip install`. AutoGluon would otherwise pull in a CUDA build of torch.
INSTALLS = {
    "autogluon": [
        ["torch==2.13.0"],
        ["autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.*", "pyarrow"],
    ],
    "h2o": [["h2o", "pandas<3", "pyarrow"]],
    "flaml": [["flaml[automl]", "pandas<3", "pyarrow"]],
    "auto_sklearn": [
        ["auto-sklearn==0.15.*", "numpy<1.24", "pandas<2", "scipy<1.11", "pyarrow<15"]
    ],
}


def python_for(system: str, folder: Path, python39: str, python313: str) -> Path:
    """The interpreter that runs `system`, installing its environment on first use."""
    peer = next((name for name in INSTALLS if system.startswith(name)), None)
    if peer is None:
        return Path(sys.executable)
    home = folder.resolve() / peer
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (home / "installed").exists():
        base = python39 if peer == "auto_sklearn" else python313
        subprocess.run([base, "-m", "venv", home], check=True)
        for packages in INSTALLS[peer]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (home / "installed").touch()
    return python
