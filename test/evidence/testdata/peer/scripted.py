"""An agent and an environment that every Harbor release can load.

The environment runs each command under bubblewrap, in a root of its own, so no task touches this machine's /app or /tests.
"""

import asyncio
import shutil
import tempfile
from pathlib import Path

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment, ExecResult


class Agent(BaseAgent):
    """Writes its answer to /app/answer, and crashes if that or the instruction says "crash". A dict answers each instruction."""

    def __init__(self, *args, answer="1", **kwargs):
        super().__init__(*args, **kwargs)
        self._answer = answer

    @staticmethod
    def name():
        return "scripted"

    def version(self):
        return "1.0"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        context.n_input_tokens, context.n_cache_tokens, context.n_output_tokens, context.cost_usd = 1000, 200, 50, 0.25
        answer = self._answer[instruction.strip()] if isinstance(self._answer, dict) else self._answer
        await environment.exec(f"echo '{answer}' > /app/answer")
        if "crash" in instruction + answer:
            from harbor.agents.installed import base

            raise getattr(base, "NonZeroAgentExitCodeError", RuntimeError)("the agent exited with 1")


class Environment(BaseEnvironment):
    is_mounted = supports_gpus = can_disable_internet = False

    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        from harbor.environments.capabilities import EnvironmentCapabilities

        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    def _outside(self, path):
        return self._root / str(path).lstrip("/")

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp())
        for folder in "app", "tmp", "logs/agent", "logs/verifier", "logs/artifacts":
            self._outside(folder).mkdir(parents=True)
        for folder in "bin", "lib", "lib64":
            self._outside(folder).symlink_to("usr/" + folder)

    async def stop(self, delete):
        shutil.rmtree(self._root)

    async def upload_file(self, source_path, target_path):
        shutil.copy2(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy2(self._outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        process = await asyncio.create_subprocess_exec(
            "bwrap", "--bind", self._root, "/", "--ro-bind", "/usr", "/usr", "--dev", "/dev", "--unshare-all",
            "--chdir", cwd or "/app", "/bin/bash", "-c", command,
            env={"PATH": "/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1", **(env or {})},
            stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE,
        )  # fmt: skip
        out, err = await process.communicate()
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
