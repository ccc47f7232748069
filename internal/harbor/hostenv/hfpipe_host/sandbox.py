"""One trial's namespaces, and the server that starts commands in them.

Its stdin is a SOCK_SEQPACKET socket. The first message is the Layout. Each further one carries
five descriptors: a JSON request, the command's three streams, and a socket for its exit status.
Closing that socket kills the command; closing stdin ends every process of the trial.

The server stays outside the new pid namespace, so a task can neither see it nor kill it.
"""

import contextlib
import ctypes
import errno
import json
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
from fcntl import ioctl
from typing import NoReturn, TypedDict

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC = 1, 2, 4, 8
MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1 << 5, 1 << 12, 1 << 14, 1 << 18
MNT_DETACH = 2
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SYS_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}  # libc may have no wrapper

libc = ctypes.CDLL(None, use_errno=True)


class Layout(TypedDict):
    root: str  # an empty directory, which becomes /
    system: list[str]  # shown read-only under their own paths
    hidden: list[str]  # covered, where they lie below a system folder
    exposed: list[str]  # like system, but shown even inside a hidden folder
    binds: list[tuple[str, str, bool]]  # source, target, read-only
    offline: bool


def check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    paths = [os.fsencode(text) for text in (source, target, kind)]
    check(libc.mount(*paths, ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def bind(source: str, target: str, read_only: bool) -> None:
    os.makedirs(target if os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
    if not os.path.exists(target):
        os.close(os.open(target, os.O_CREAT))
    mount(source, target, flags=MS_BIND | MS_REC)
    for point in mount_points(target) if read_only else []:
        try:
            locked = os.statvfs(point).f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC)
            mount("", point, flags=MS_REMOUNT | MS_BIND | MS_RDONLY | locked)
        except OSError as error:
            # A mount that is covered, or that the user may not enter, is out of the task's reach too.
            if point == target or error.errno not in (errno.EINVAL, errno.ENOENT, errno.EACCES):
                raise


def mount_points(top: str) -> set[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    points = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), point) for point in escaped)
    return {top} | {point for point in map(os.fsdecode, points) if point.startswith(top + "/")}


def become_root(own_proc: int, namespaces: int) -> None:
    """Enter a new user namespace in which the caller is root, and new namespaces that it owns."""
    maps = {"setgroups": "deny", "uid_map": f"0 {os.getuid()} 1", "gid_map": f"0 {os.getgid()} 1"}
    os.unshare(os.CLONE_NEWUSER | namespaces)
    for name, text in maps.items():
        file = os.open(name, os.O_WRONLY, dir_fd=own_proc)
        os.write(file, text.encode())
        os.close(file)


def build_root(layout: Layout) -> None:
    root = layout["root"]
    mount("", "/", flags=MS_REC | MS_PRIVATE)
    mount(root, root, flags=MS_BIND)  # pivot_root takes only a mount point
    for path in layout["system"]:
        if os.path.islink(path) and os.path.dirname(path) == "/":
            os.symlink(os.readlink(path), root + path)
        elif os.path.exists(path):
            bind(path, root + path, read_only=True)
    for path in layout["hidden"]:
        if os.path.isdir(root + path):
            mount("tmpfs", root + path, "tmpfs")
    for path in layout["exposed"]:
        bind(path, root + path, read_only=True)
    for name in ("app", "root", "proc", "run", "home", "tmp", "var/tmp", "dev/pts", "dev/shm", "logs"):
        os.makedirs(f"{root}/{name}", exist_ok=True)
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        bind(f"/dev/{name}", f"{root}/dev/{name}", read_only=False)
    mount("devpts", root + "/dev/pts", "devpts", options="newinstance,ptmxmode=0666")
    os.symlink("pts/ptmx", root + "/dev/ptmx")
    for name, target in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        os.symlink("/proc/self/fd" + target, f"{root}/dev/{name}")
    for source, target, read_only in layout["binds"]:
        bind(source, root + target, read_only)


def run_init(root: str, ready: int, lifeline: int) -> NoReturn:
    """Be process 1, whose exit makes the kernel kill all others in the namespace."""
    os.close(0)
    mount("proc", root + "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC)
    for name in ("sys", "sysrq-trigger", "irq", "bus"):  # the machine's root could write to these
        if os.path.exists(path := f"{root}/proc/{name}"):
            bind(path, path, read_only=True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps orphans
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.write(ready, b"1")
    os.read(lifeline, 1)
    os._exit(0)


def enter(layout: Layout) -> int:
    """Move into the sandbox, and return the descriptor whose closing ends it."""
    own_proc = os.open("/proc/self", os.O_DIRECTORY)
    become_root(own_proc, os.CLONE_NEWNS | os.CLONE_NEWPID)
    build_root(layout)
    (is_ready, ready), (lifeline, holder) = os.pipe(), os.pipe()
    if os.fork() == 0:
        os.close(holder)
        os.close(own_proc)
        run_init(layout["root"], ready, lifeline)
    os.close(ready)
    if not os.read(is_ready, 1):
        sys.exit(1)
    os.chdir(layout["root"])
    check(libc.syscall(SYS_PIVOT_ROOT[os.uname().machine], b".", b"."), "pivot_root")
    check(libc.umount2(b".", MNT_DETACH), "umount")
    os.chdir("/")
    # A second user namespace locks the mounts, so that a task cannot make them writable or uncover them.
    become_root(own_proc, os.CLONE_NEWNS | os.CLONE_NEWIPC | os.CLONE_NEWUTS | (os.CLONE_NEWNET if layout["offline"] else 0))
    if layout["offline"]:
        with socket.socket() as probe:
            ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return holder


def start(request: int, stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes] | None:
    call = json.loads(os.pread(request, os.fstat(request).st_size, 0))
    try:
        return subprocess.Popen(
            call["argv"], cwd=call["cwd"], env=call["env"], stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )
    except (OSError, ValueError) as error:
        os.write(stderr, f"{error}\n".encode(errors="replace"))
        return None


def answer(reply: socket.socket, status: int) -> None:
    with reply, contextlib.suppress(OSError):
        reply.send(b"%d" % (status if status >= 0 else 128 - status))


def serve(control: socket.socket) -> None:
    child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running: dict[socket.socket, subprocess.Popen[bytes]] = {}
    control.send(b"ready")
    while True:
        readable, _, _ = select.select([child_ended, *(end.fileno() for end in (control, *running))], [], [])
        if child_ended in readable:
            os.read(child_ended, 4096)
        for reply, command in list(running.items()):
            if reply.fileno() in readable and command.poll() is None:
                os.killpg(command.pid, signal.SIGKILL)
                command.wait()
            if command.poll() is not None:
                answer(reply, running.pop(reply).returncode)
        if control.fileno() in readable:
            _, files, _, _ = socket.recv_fds(control, 1, 5)
            if not files:
                return
            reply = socket.socket(fileno=files.pop())
            if started := start(*files):
                running[reply] = started
            else:
                answer(reply, 127)
            for file in files:
                os.close(file)


def main() -> None:
    try:
        holder = enter(json.loads(os.read(0, 1 << 20)))
    except OSError as error:
        sys.exit(str(error))
    serve(socket.socket(fileno=0))
    os.close(holder)
    with contextlib.suppress(ChildProcessError):
        while True:  # process 1 ends last
            os.wait()


if __name__ == "__main__":
    main()
