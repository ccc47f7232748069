"""Print what the installed Harbor makes of each child of a directory."""

import json
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

from harbor.models.task.task import Task
from harbor.publisher.packager import Packager

warnings.simplefilter("ignore")
verdicts = {}
for child in Path(sys.argv[1]).iterdir():
    try:
        valid = Task.is_valid_dir(child)
        verdicts[child.name] = "sha256:" + Packager.compute_content_hash(child)[0] if valid else "skipped"
    except Exception as error:  # noqa: BLE001 - any failure is a verdict
        verdicts[child.name] = f"raises {error!r}"
json.dump({"release": version("harbor"), "verdicts": verdicts}, sys.stdout)
