"""Every table of docs/benchmarks.md, in its order. `--quick` is passed on."""

import subprocess
import sys
from pathlib import Path

SCRIPTS = (
    "commands",
    "zinb",
    "promoter",
    "transient",
    "joint",
    "networks",
    "functions",
    "accuracy",
    "simulation",
    "mutation",
    "known_truth",
    "fit",
    "fit_data",
    "adapters",
    "fit_designs",
    "fit_peers",
    "census",
)

if __name__ == "__main__":
    for script in SCRIPTS:
        print(f"## {script}.py\n", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py"), *sys.argv[1:]], check=True)
