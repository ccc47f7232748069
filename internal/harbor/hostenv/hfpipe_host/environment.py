"""A Harbor environment that runs each trial in namespaces of its own, over the host's programs."""

# ruff: noqa: ASYNC230 - opening a local file is quick, and its content moves in a thread or a child

import asyncio
import json
import os
import pwd
import shlex
import socket
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import IO, Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities

from . import dockerfile, sandbox

SYSTEM = ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/opt", "/sbin", "/sys", "/usr"]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class HostEnvironment(BaseEnvironment):
    """The kwarg `expose` lists further paths of the host that tasks may read."""

    def __init__(self, *args: Any, expose: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(expose, str) or not all(os.path.isabs(path) and os.path.exists(path) for path in expose):
            raise ValueError(f"expose must be a list of absolute paths that exist, and is {expose!r}")
        self._exposed = [os.path.normpath(path) for path in expose]
        self._server: asyncio.subprocess.Process | None = None

    @staticmethod
    def type() -> str:
        return "host"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(mounted=True, disable_internet=True)

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(fractional_cpus=True)  # it enforces no limit, so any will do

    def _validate_definition(self) -> None:
        """No definition is needed, since no image is built."""

    async def start(self, force_build: bool) -> None:
        base = {"PATH": search_path(), "HOME": "/root", "TAR_OPTIONS": "--no-same-owner"}
        image = dockerfile.read(self.environment_dir / "Dockerfile", base)
        self._env, self._workdir = image.env, self.task_env_config.workdir or image.workdir or "/app"
        self._root = tempfile.TemporaryDirectory(prefix="hfpipe-host-", ignore_cleanup_errors=True)
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.setblocking(False)
        self._control.send(json.dumps(self._layout()).encode())
        with theirs, tempfile.TemporaryFile() as complaints:
            self._server = await asyncio.create_subprocess_exec(
                sys.executable, "-I", "-S", sandbox.__file__,
                stdin=theirs.fileno(), stdout=complaints, stderr=complaints, env={}, start_new_session=True,
            )  # fmt: skip
            theirs.close()
            if not await asyncio.get_running_loop().sock_recv(self._control, 16):
                raise RuntimeError(f"The host environment cannot start (`hf-run doctor` checks this machine): {text_of(complaints)}")
        await self._transfer(shlex.join(["mkdir", "-p", "--", self._workdir, *self._mount_targets(writable_only=True)]))
        if self.environment_dir.name != "tests":
            await self._upload_environment_dir_after_start()
        elif self.environment_dir.is_dir():  # a separate verifier, whose image would hold its tests
            await self.upload_dir(self.environment_dir, "/tests")

    def _layout(self) -> sandbox.Layout:
        task = next((path for path in self.environment_dir.resolve().parents if (path / "task.toml").exists()), self.environment_dir)
        private: list[str | Path] = [Path.home(), *account_home(), task.parent, self.trial_paths.trial_dir.parent, tempfile.gettempdir()]
        private += filter(None, os.environ.get("HFPIPE_HOST_HIDE", "").split(os.pathsep))
        resolver = os.path.realpath("/etc/resolv.conf")  # often a symlink into /run
        mounts = self._host_mounts if hasattr(self, "_host_mounts") else self._mounts  # Harbor 0.22 has only the second
        return {
            "root": os.path.realpath(self._root.name),
            "system": SYSTEM + ([] if below_system(resolver) else [resolver]),
            "hidden": sorted(filter(below_system, (os.path.realpath(path) for path in private))),
            "exposed": self._exposed,
            "binds": [(mount["source"], mount["target"], bool(mount.get("read_only"))) for mount in mounts],
            "offline": self._network_disabled,
        }

    async def stop(self, delete: bool) -> None:
        if self._server is not None:
            server, self._server = self._server, None
            self._control.close()
            await server.wait()
            await asyncio.to_thread(self._root.cleanup)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,  # only one user is mapped
    ) -> ExecResult:
        # Files, since a daemon would hold a pipe open. As in Harbor's Docker environment, stdout takes both streams.
        with open(os.devnull, "rb") as stdin, tempfile.TemporaryFile("a+b") as output:
            try:
                async with asyncio.timeout(timeout_sec or None):
                    variables = self._env | (self._merge_env(env) or {})
                    status = await self._run(command, cwd or self._workdir, variables, [stdin, output, output])
            except TimeoutError:
                raise RuntimeError(f"Command timed out after {timeout_sec} seconds") from None
            return ExecResult(stdout=text_of(output) or None, return_code=status)

    async def _run(self, command: str, cwd: str, env: dict[str, str], streams: list[IO[bytes]]) -> int:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, tempfile.TemporaryFile(buffering=0) as request:
                request.write(json.dumps({"argv": ["bash", "-c", command], "cwd": cwd, "env": env}).encode())
                socket.send_fds(self._control, [b"."], [request.fileno(), *(stream.fileno() for stream in streams), theirs.fileno()])
            ours.setblocking(False)
            status = await asyncio.get_running_loop().sock_recv(ours, 16)
        if not status:
            raise RuntimeError("The host environment has stopped")
        return int(status)

    async def _transfer(self, command: str, stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None) -> None:
        """Files move as streams through a command inside, so that a task's symlinks resolve there."""
        with tempfile.TemporaryFile() as errors:
            env = {"PATH": f"{SYSTEM_PATH}:{search_path()}"}
            if await self._run(command, "/", env, [stdin or errors, stdout or errors, errors]) != 0:
                raise RuntimeError(f"{command} failed: {text_of(errors)}")

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        target, parent = shlex.quote(target_path), shlex.quote(str(PurePosixPath(target_path).parent))
        with open(source_path, "rb") as source:
            mode = os.fstat(source.fileno()).st_mode & 0o777
            await self._transfer(f"mkdir -p -- {parent} && cat >{target} && chmod {mode:o} -- {target}", stdin=source)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        target = shlex.quote(target_dir)
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(pack, source_dir, archive)
            await self._transfer(f"mkdir -p -- {target} && tar -x --no-same-owner -f - -C {target}", stdin=archive)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        with tempfile.TemporaryFile() as content:
            source = shlex.quote(str(PurePosixPath(self._workdir, source_path)))
            await self._transfer(f"test -f {source} && cat {source}", stdout=content)
            Path(target_path).parent.mkdir(parents=True, exist_ok=True)
            with open(target_path, "wb") as target:
                content.seek(0)
                await asyncio.to_thread(copyfileobj, content, target)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        with tempfile.TemporaryFile() as archive:
            source = shlex.quote(str(PurePosixPath(self._workdir, source_dir)))
            await self._transfer(f"tar -c -f - -C {source} . || test $? = 1", stdout=archive)  # 1: a file changed meanwhile
            await asyncio.to_thread(unpack, archive, target_dir)


def below_system(path: str) -> bool:
    return (path + "/").startswith(tuple(top + "/" for top in SYSTEM))


def account_home() -> list[str]:
    """Return the home of the user's account, unless there is none or it is a folder of programs, as a daemon's is."""
    try:
        home = pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return []
    return [] if home in SYSTEM_PATH.split(":") else [home]


def search_path() -> str:
    """Return the user's PATH without Harbor's own virtual environment, and then the usual folders."""
    own = os.path.join(sys.prefix, "bin") if sys.prefix != sys.base_prefix else None
    folders = f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}".split(":")
    return ":".join(dict.fromkeys(folder for folder in folders if os.path.isabs(folder) and folder != own))


def text_of(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


def pack(directory: Path | str, archive: IO[bytes]) -> None:
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for child in sorted(Path(directory).iterdir()):
            tar.add(child, child.name)
    archive.seek(0)


def unpack(archive: IO[bytes], directory: Path | str) -> None:
    def harmless(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, destination)
        except tarfile.FilterError:  # a special file, or a symlink that would lead into the host
            return None

    archive.seek(0)
    os.makedirs(directory, exist_ok=True)
    with tarfile.open(fileobj=archive) as tar:
        tar.extractall(directory, filter=harmless)
