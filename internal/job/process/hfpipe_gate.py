"""A Harbor plugin by which hf-harbor admits each trial and learns when it has ended.

Harbor fixes a job's trials when it starts, and ends the whole job if one of them cannot be built. With this plugin a
budget can hold between trials, two jobs can share one set of slots, and such a trial fails alone.

hf-harbor listens on descriptor 3. It gets one JSON event on each line, and answers "ask" with the trial's name.
If it dies, Harbor stops its sandboxes and exits.
"""

import asyncio
import contextlib
import json
import os
import select
import signal
import socket
import threading

from harbor.job import Job
from harbor.models.job.result import JobResult
from harbor.models.trial.config import TrialConfig
from harbor.trial.trial import Trial

DESCRIPTOR = 3
MAX_MESSAGE_CHARS = 10_000


def stop(_signal: int, _frame: object) -> None:
    """Stop as Harbor does on SIGTERM, but only once: a second interrupt would abandon the sandboxes.

    Linux sends the signal for a parent's death again for each of the parent's threads.
    """
    signal.signal(signal.SIGTERM, lambda *_: None)  # children would inherit SIG_IGN
    raise KeyboardInterrupt


def stop_when_orphaned(link: int) -> None:
    hangup = select.poll()
    hangup.register(link, select.POLLHUP)
    hangup.poll()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):  # a print to the broken pipe would fail in the middle of the cleanup
        os.dup2(nowhere, stream)
    os.kill(os.getpid(), signal.SIGTERM)


class Gate:
    async def on_job_start(self, job: Job) -> None:
        signal.signal(signal.SIGTERM, stop)
        threading.Thread(target=stop_when_orphaned, args=[os.dup(DESCRIPTOR)], daemon=True).start()
        link = socket.socket(fileno=DESCRIPTOR)
        link.set_inheritable(False)
        self._reader, self._writer = await asyncio.open_connection(sock=link)
        self._permits: dict[str, asyncio.Event] = {}
        self._listener = asyncio.create_task(self._listen())
        self._dropped = False
        self._create, self._run = Trial.create, job.run
        # Harbor's hooks fire only after a trial has been built and its clock has started.
        setattr(Trial, "create", self._create_when_admitted)  # noqa: B010
        setattr(job, "run", self._run_job)  # noqa: B010

    async def on_job_end(self, job_result: JobResult) -> None:
        self._listener.cancel()

    def _send(self, **event: str) -> None:
        self._writer.write(json.dumps(event).encode() + b"\n")

    async def _listen(self) -> None:
        with contextlib.suppress(ConnectionError):
            while line := await self._reader.readline():
                self._permits.pop(json.loads(line)).set()
        for permit in self._permits.values():
            permit.set()

    async def _create_when_admitted(self, config: TrialConfig) -> Trial:
        name = config.trial_name
        permit = self._permits[name] = asyncio.Event()
        if not self._listener.done():
            self._send(event="ask", trial=name)
            await permit.wait()
        if self._listener.done():  # hf-harbor has died, and nobody would keep the result
            self._dropped = True
            raise asyncio.CancelledError
        # The task ends after Harbor's last write to the trial's folder; the END hook fires before that.
        if task := asyncio.current_task():
            task.add_done_callback(lambda _: self._send(event="end", trial=name))
        try:
            return await self._create(config)
        except Exception as error:
            self._dropped = True
            self._send(
                event="unbuilt",
                trial=name,
                task=config.task.get_task_id().get_name(),
                exception=type(error).__name__,
                message=str(error)[:MAX_MESSAGE_CHARS],
            )
            # A task group goes on after a cancelled task, and not after a failed one.
            raise asyncio.CancelledError from error

    async def _run_job(self) -> JobResult:
        try:
            return await self._run()
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if self._dropped and task and not task.cancelling():
                # Every trial has ended, and Harbor cannot sum up a dropped one.
                raise SystemExit(0) from None
            raise
