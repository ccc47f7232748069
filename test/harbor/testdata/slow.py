"""An agent that hangs the first time, and a sandbox that is slow to stop. Both leave notes in the folder $NOTES."""

import asyncio
import os
from pathlib import Path

from harbor.agents.nop import NopAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from hfpipe_host.environment import HostEnvironment

NOTES = Path(os.environ["NOTES"])


class Agent(NopAgent):
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not (NOTES / "pids").exists():
            (NOTES / "draft").write_text(f"{os.getppid()} {os.getpid()}")
            (NOTES / "draft").rename(NOTES / "pids")
            await asyncio.sleep(600)


class Sandbox(HostEnvironment):
    async def stop(self, delete: bool) -> None:
        (NOTES / "stopping").touch()
        while not (NOTES / "signalled").exists():
            await asyncio.sleep(0.1)
        await asyncio.sleep(1)
        print("stopping the sandbox")
        await super().stop(delete)
        (NOTES / "stopped").touch()
