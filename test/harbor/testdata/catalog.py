"""Print the agents and environments of the installed Harbor. Most environments need an extra, so their source is read."""

import ast
import json
import sys
from pathlib import Path

import harbor
from harbor.agents.factory import AgentFactory
from harbor.environments.factory import _ENVIRONMENT_REGISTRY

NEEDS = {
    "gpus": "gpu",
    "tpus": "tpu",
    "windows": "windows",
    "disable_internet": "no-network",
    "network_allowlist": "allowlist",
    "fractional_cpus": "fractional-cpus",
}


def source_of(module: str) -> str:
    path = Path(harbor.__file__).parent.parent.joinpath(*module.split("."))
    return "\n".join(file.read_text() for file in (path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")]))


def grants(source: str) -> list[str]:
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    keywords = [word for call in calls if getattr(call.func, "id", "").endswith("Capabilities") for word in call.keywords]
    return sorted({NEEDS[word.arg] for word in keywords if word.arg in NEEDS and ast.unparse(word.value) != "False"})


environments = {}
for name, entry in _ENVIRONMENT_REGISTRY.items():
    source = source_of(entry.module)
    environments[name.value] = {"extra": entry.pip_extra or "", "grants": grants(source), "source": source}
agents = {name.value: ".installed." in path for name, path in AgentFactory._AGENT_MAP.items()}
json.dump({"agents": agents, "environments": environments}, sys.stdout)
