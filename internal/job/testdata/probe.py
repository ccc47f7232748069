"""An agent and an environment that do as a task's name says, and note when each trial runs."""

import asyncio
import os
from pathlib import Path

import httpx
from harbor.agents.base import BaseAgent
from hfpipe_host.environment import HostEnvironment


def note(line):
    with open(os.environ["DIARY"], "a") as diary:
        diary.write(line + "\n")


class HealthcheckError(Exception):
    pass


class Picky(HostEnvironment):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        if self.environment_name == "unbuilt":
            raise ValueError("this environment lacks what the task wants")


class Probe(BaseAgent):
    @staticmethod
    def name():
        return "probe"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        task, diary = environment.environment_name, Path(os.environ["DIARY"])
        note(f"start {task}")
        try:
            if task == "flaky" and "flaked" not in diary.read_text():
                note("flaked")
                raise HealthcheckError("the first time only")
            # It holds its slot until the next wave, and then a retry, have used the one beside it.
            while task == "asleep" and diary.read_text().count("start flaky") < 2:
                await asyncio.sleep(0.1)
            if self.model_name:
                async with httpx.AsyncClient(timeout=None) as client:
                    await client.post(
                        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
                        headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
                        json={"model": "m", "messages": []},
                    )
            (self.logs_dir / "saw.txt").write_text(" ".join(f"{k}={v}" for k, v in sorted(self._extra_env.items())))
            context.n_input_tokens, context.n_output_tokens, context.cost_usd = 90, 10, 0.25
        finally:
            note(f"end {task}")
