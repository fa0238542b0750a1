"""The programs the lab runs, installed from conda-forge on first use."""

import asyncio
import fcntl
import functools
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

CHANNEL = "conda-forge"


class Pin(NamedTuple):
    package: str
    version: str
    program: str


TOOLS = {
    "actionlint": Pin("actionlint", "1.7.12", "actionlint"),
    "age": Pin("age", "1.3.1", "age"),
    "coredns": Pin("coredns", "1.8.4", "coredns"),
    "etcd": Pin("etcd", "3.4.16", "etcd"),
    "helm": Pin("kubernetes-helm", "4.2.0", "helm"),
    "helm3": Pin("kubernetes-helm", "3.19.0", "helm"),
    "kube-apiserver": Pin("kubernetes-server", "1.34.3", "kube-apiserver"),
    "kube-controller-manager": Pin("kubernetes-server", "1.34.3", "kube-controller-manager"),
    "oldest-kube-apiserver": Pin("kubernetes-server", "1.30.3", "kube-apiserver"),
    "oldest-kube-controller-manager": Pin("kubernetes-server", "1.30.3", "kube-controller-manager"),
    "kubectl": Pin("kubernetes-client", "1.34.3", "kubectl"),
    "kustomize": Pin("kustomize", "5.8.1", "kustomize"),
    "lua": Pin("lua", "5.5.0", "lua"),
    "postgres": Pin("postgresql", "17.6", "postgres"),
    "weed": Pin("seaweedfs", "4.18", "weed"),
}


class ToolError(Exception):
    """A program could not be installed."""


def cache_directory() -> Path:
    if chosen := os.environ.get("BRIDGE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bridge"


def installed(prefix: Path, install: Callable[[Path], object]) -> Path:
    """`prefix`, which `install` fills on first use. Any number of processes may ask at once."""
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
            try:
                install(prefix)
            except Exception as error:
                raise ToolError(f"Could not install {prefix.name}: {error}") from error
            complete.touch()
    return prefix


@functools.cache
def tool(name: str) -> Path:
    """The path of a program in TOOLS."""
    pin = TOOLS[name]
    prefix = cache_directory() / "tools" / f"{pin.package}-{pin.version}"
    return installed(prefix, functools.partial(_install, pin)) / "bin" / pin.program


def renderers() -> str:
    """What to put on PATH for a program that renders charts."""
    return os.pathsep.join(str(tool(name).parent) for name in ("helm", "kustomize"))


def _install(pin: Pin, prefix: Path) -> None:
    import rattler  # Large, and needed only once per machine.

    async def install() -> None:
        packages = cache_directory() / "conda"
        records = await rattler.solve(
            [CHANNEL],
            [f"{pin.package} =={pin.version}"],
            gateway=rattler.Gateway(cache_dir=packages / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=packages / "packages", show_progress=False)

    # On a thread, because the caller may already be inside an event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, install()).result()
