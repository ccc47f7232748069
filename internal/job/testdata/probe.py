"""An agent and an environment that do as a task's name says, and note when each trial runs."""

import asyncio
import os
from pathlib import Path
from typing import Any

import httpx
from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from hfpipe_host.environment import HostEnvironment

DIARY = Path(os.environ["DIARY"])


def note(line: str) -> None:
    with DIARY.open("a") as diary:
        diary.write(line + "\n")


async def ask_model() -> None:
    """Ask once, and ignore a refusal."""
    async with httpx.AsyncClient(timeout=None) as client:
        await client.post(
            os.environ["OPENAI_BASE_URL"] + "/chat/completions",
            headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
            json={"model": "m", "messages": []},
        )


class HealthcheckError(Exception):
    pass


class Picky(HostEnvironment):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.environment_name == "unbuilt":
            raise ValueError("this environment lacks what the task wants")


class Probe(BaseAgent):
    @staticmethod
    def name() -> str:
        return "probe"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        pass

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        task = environment.environment_name
        note(f"start {task}")
        try:
            if task == "flaky" and "flaked" not in DIARY.read_text():
                note("flaked")
                raise HealthcheckError("the first time only")
            # It holds its slot until the next wave, and then a retry, have used the one beside it.
            while task == "asleep" and DIARY.read_text().count("start flaky") < 2:
                await asyncio.sleep(0.1)
            if self.model_name:
                await ask_model()
                await ask_model()
            (self.logs_dir / "saw.txt").write_text(" ".join(f"{k}={v}" for k, v in sorted(self._extra_env.items())))
            context.n_input_tokens, context.n_output_tokens, context.cost_usd = 90, 10, 0.25
        finally:
            note(f"end {task}")
