"""Child processes that have a deadline, a bound on their output, and die with their caller."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

_MAX_OUTPUT_BYTES = 64 * 2**20
_MAX_HELM_PROCESSES = 2  # Each takes a core and about 125 MiB.
# Collecting garbage less often saves a third of a render's CPU time, for 25 MiB.
_GO_TUNING = {"GOGC": "400", "GOMEMLIMIT": "256MiB"}
_NICENESS = 10  # Renders must not take the CPU from repairs, the Lease and the probes.
_helm_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


class UnfinishedError(Exception):
    """The program gave no verdict: it is missing, timed out or was killed."""


@dataclass(frozen=True)
class CompletedProcess:
    ok: bool
    stdout: bytes
    stderr: str


async def helm(*arguments: str, stdin: bytes = b"", timeout: float) -> CompletedProcess:
    """Runs the `helm` on PATH with an empty home: no cluster, plugins, repositories or credentials."""
    binary = shutil.which("helm")
    if binary is None:
        raise UnfinishedError("there is no helm on PATH")
    return await _isolated("helm", [binary, *arguments], stdin, timeout)


async def kustomize(directory: str, *, timeout: float) -> CompletedProcess:
    """Builds a directory, as isolated as Helm. Whoever runs the plugin has the Kustomize inside kubectl."""
    for program, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
        if binary := shutil.which(program):
            return await _isolated(program, [binary, verb, directory], b"", timeout)
    raise UnfinishedError("there is neither kustomize nor kubectl on PATH")


def is_busy() -> bool:
    """Whether a further run of Helm would have to wait."""
    return _slots().locked()


def _slots() -> asyncio.Semaphore:
    return _helm_slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_MAX_HELM_PROCESSES))


async def _isolated(name: str, command: Sequence[str], stdin: bytes, timeout: float) -> CompletedProcess:
    async with _slots():
        with tempfile.TemporaryDirectory(prefix="bridge-helm-") as home:
            env = {"HOME": home, "KUBECONFIG": f"{home}/kubeconfig", "PATH": os.environ.get("PATH", "")}
            return await run(name, command, stdin=stdin, env=env | _GO_TUNING, timeout=timeout)


async def run(
    name: str,
    command: Sequence[str],
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float,
) -> CompletedProcess:
    pipe = asyncio.subprocess.PIPE
    try:
        child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env=env)
    except OSError as error:
        raise UnfinishedError(f"{name} cannot be started: {error.strerror}") from None
    assert child.stdin and child.stdout and child.stderr
    with contextlib.suppress(OSError):  # It has ended, or its priority is lower still.
        os.setpriority(os.PRIO_PROCESS, child.pid, _NICENESS)
    try:
        async with asyncio.timeout(timeout):
            child.stdin.write(stdin)
            child.stdin.close()
            outputs = _collect(child, child.stdout), _collect(child, child.stderr)
            stdout, stderr = await asyncio.gather(*outputs)
            code = await child.wait()
    except TimeoutError:
        raise UnfinishedError(f"{name} did not finish in {timeout:g} s") from None
    finally:
        if child.returncode is None:
            _kill(child)
            # Waiting also waits for the pipes to close, which they do not while they are full.
            await asyncio.gather(child.stdout.read(), child.stderr.read(), child.wait())
    if stdout is None or stderr is None:
        return CompletedProcess(False, b"", f"Error: {name} printed more than 64 MiB")
    if code < 0:
        raise UnfinishedError(f"{name} was killed by signal {-code}; check the Pod's memory limit")
    return CompletedProcess(code == 0, stdout, stderr.decode(errors="replace"))


async def _collect(child: asyncio.subprocess.Process, stream: asyncio.StreamReader) -> bytes | None:
    """All of a stream, or None if there was too much of it."""
    output = bytearray()
    while chunk := await stream.read(2**16):
        if len(output) > _MAX_OUTPUT_BYTES:
            _kill(child)
        else:
            output += chunk
    return bytes(output) if len(output) <= _MAX_OUTPUT_BYTES else None


def _kill(child: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        child.kill()
