"""A real Kubernetes control plane on loopback: etcd, kube-apiserver and kube-controller-manager."""

import base64
import json
import os
import secrets
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import requests

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.audit import ADMIN, CONTROLLER_MANAGER, KUBELET, POLICY, Audit
from bridge_lab.cluster.client import Api, ApiError, Object
from bridge_lab.programs.processes import (
    LOOPBACK,
    CommandError,
    Workspace,
    environment_without_proxies,
    free_port,
    run,
    tail,
)
from bridge_lab.programs.tools import tool
from bridge_lab.servers import tls

CONTROLLERS = (
    "garbagecollector,deployment,replicaset,statefulset,job,cronjob,ttl-after-finished,namespace,"
    "serviceaccount,root-ca-cert-publisher,clusterrole-aggregation,pvc-protection,pv-protection,resourcequota"
)
MANAGER_ACCOUNT = "gitlab-manager"


class Cluster:
    """`with Cluster() as cluster:` starts one. It has no node until a `Kubelet` joins it.

    It runs Kubernetes' default admission plugins. `feature_gates` are set on both servers. With `oldest`, it
    is of the oldest Kubernetes that Bridge supports.
    """

    def __init__(
        self, *, crds: bool = True, feature_gates: Mapping[str, bool] | None = None, oldest: bool = False
    ) -> None:
        # WatchList needs a newer etcd. Left on, it times out watches that name no resourceVersion.
        gates = {"WatchList": False, **(feature_gates or {})}
        self._feature_gates = ",".join(f"{name}={str(on).lower()}" for name, on in gates.items())
        self._with_crds = crds
        self._oldest = oldest
        self._tokens = {user: secrets.token_hex(16) for user in (ADMIN, CONTROLLER_MANAGER, KUBELET)}
        self._servers: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.workspace = Workspace()
            stack.callback(self.workspace.close)
            self.directory = self.workspace.directory
            self.kubeconfig = self.directory / "kubeconfig"
            self._boot(stack)
            stack.callback(self.api.close)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def admin_token(self) -> str:
        return self._tokens[ADMIN]

    def api_as(self, user: str) -> Api:
        """A client with full rights that the audit log shows as one of the lab's users."""
        return Api(self.url, self.certificate.ca, self._tokens[user])

    def install_crds(self, crds: Iterable[Object]) -> None:
        """Apply definitions and wait until they are served."""
        applied = [self.api.apply(crd)["spec"] for crd in crds]
        kinds = {f"{spec['names']['kind']}.{spec['group']}" for spec in applied}
        eventually(lambda: kinds <= self.api.discover().keys(), what=f"{sorted(kinds)} to be served")

    def remove_crds(self, crds: Iterable[Object]) -> None:
        """Delete definitions, with their objects, and wait until they are gone."""
        kinds = set()
        for crd in crds:
            self.api.delete("CustomResourceDefinition", crd["metadata"]["name"], missing_ok=True)
            kinds.add(f"{crd['spec']['names']['kind']}.{crd['spec']['group']}")
        eventually(lambda: kinds.isdisjoint(self.api.discover()), what=f"{sorted(kinds)} to go")

    def create_namespace(self, name: str | None = None) -> str:
        """A namespace with the accounts that an administrator would have made for GitLab's hook Jobs."""
        name = name or f"test-{secrets.token_hex(4)}"
        self.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        for account in ("default", MANAGER_ACCOUNT):
            self.api.apply(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}, name
            )
        return name

    def token(self, account: str, namespace: str) -> str:
        """A new token of a ServiceAccount, good for a day."""
        path = f"{self.api.path('ServiceAccount', account, namespace)}/token"
        return str(
            self.api.request("POST", path, {"spec": {"expirationSeconds": 86400}}).json()["status"]["token"]
        )

    def write_kubeconfig(
        self, path: Path, token: str, *, namespace: str = "default", url: str = "", ca: Path | None = None
    ) -> Path:
        authority = base64.b64encode((ca or self.certificate.ca).read_bytes()).decode()
        server = {"server": url or self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [
                {"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}
            ],
        }
        # Replaced whole, since a running controller may be reading it.
        draft = path.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(config))
        return draft.replace(path)

    def reader_kubeconfig(self, path: Path, namespace: str, *resources: str) -> Path:
        """For the new ServiceAccount `reader`, which may only get and list these resources."""
        named = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}}
        rules = [{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list"]}]
        role, account = ({"kind": kind, "name": "reader"} for kind in ("Role", "ServiceAccount"))
        for obj in (
            {"apiVersion": "v1", "kind": "ServiceAccount"},
            {"kind": "Role", "rules": rules},
            {"kind": "RoleBinding", "roleRef": role, "subjects": [account]},
        ):
            self.api.create(named | obj, namespace)
        return self.write_kubeconfig(path, self.token("reader", namespace), namespace=namespace)

    def environment(self) -> dict[str, str]:
        """For a program that should reach this cluster only, and keep out of the user's home."""
        inherited = environment_without_proxies().items()
        return {name: value for name, value in inherited if not name.startswith(("KUBE", "HELM_"))} | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl"),
            **{f"HELM_{part}_HOME": str(self.directory / "helm") for part in ("CACHE", "CONFIG", "DATA")},
        }

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return self.run(tool("kubectl"), *arguments, stdin=stdin)

    def helm(self, *arguments: str | Path, stdin: str = "") -> str:
        return self.run(tool("helm"), *arguments, stdin=stdin)

    def run(self, *command: str | Path, stdin: str = "") -> str:
        """Run a program as the administrator and return its output, or raise CommandError."""
        return run(*command, stdin=stdin, env=self.environment())

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def stop_api_server(self) -> None:
        self._servers["kube-apiserver"].kill()
        self._servers.pop("kube-apiserver").wait()

    def start_api_server(self) -> None:
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate.certificate}",
            f"--tls-private-key-file={self.certificate.key}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            f"--service-account-key-file={self.directory / 'accounts.key'}",
            f"--service-account-signing-key-file={self.directory / 'accounts.key'}",
            f"--audit-policy-file={self.directory / 'audit-policy.json'}",
            f"--audit-log-path={self.directory / 'audit.log'}",
            "--audit-log-maxsize=100000",  # Megabytes: never rotate under the reader.
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--endpoint-reconciler-type=none",
            "--kubelet-preferred-address-types=InternalIP",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            f"--feature-gates={self._feature_gates}",
        )
        eventually(self._ready, 180, what="the API server to be ready")

    def _boot(self, stack: ExitStack) -> None:
        """Start the cluster, write `kubeconfig` and set `api`."""
        self.certificate = tls.issue(self.directory)
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.api = self.api_as(ADMIN)
        self.write_kubeconfig(self.kubeconfig, self.admin_token)
        self.audit = Audit(self.directory / "audit.log", self.api)
        self._start_etcd()
        self._write_api_server_files()
        self.start_api_server()
        if self._with_crds:
            from bridge_shared.api.crds import definitions

            self.install_crds(definitions())
        # Last, because its garbage collector looks for new kinds only every 30 s.
        self._start_controller_manager()

    def _ready(self) -> bool:
        for name, server in self._servers.items():
            if server.poll() is not None:
                raise CommandError(f"{name} exited:\n{tail((self.directory / f'{name}.log').read_text())}")
        try:
            return self.api.request("GET", "/readyz").ok
        except (requests.RequestException, ApiError):
            return False

    def _write_api_server_files(self) -> None:
        tls.write_key(self.directory / "accounts.key")
        (self.directory / "audit-policy.json").write_text(json.dumps(POLICY))
        (self.directory / "tokens.csv").write_text(
            "".join(f"{token},{user},{user},system:masters\n" for user, token in self._tokens.items())
        )

    def _start_etcd(self) -> None:
        self._etcd_url, peer_url = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--logger=zap",
            "--log-level=error",
            "--unsafe-no-fsync",
        )

    def _start_controller_manager(self) -> None:
        kubeconfig = self.directory / "controller-manager.kubeconfig"
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.write_kubeconfig(kubeconfig, self._tokens[CONTROLLER_MANAGER])}",
            f"--controllers={CONTROLLERS}",
            f"--root-ca-file={self.certificate.ca}",
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
            f"--feature-gates={self._feature_gates}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        )

    def _spawn(self, name: str, *flags: str) -> None:
        env = {"GOGC": "400"}  # Memory is cheaper than CPU here.
        if "PYTEST_XDIST_WORKER" in os.environ:
            env["GOMAXPROCS"] = "1"  # Other workers need the cores that Go's idle threads would spin on.
        program = tool(f"oldest-{name}" if self._oldest and name != "etcd" else name)
        self._servers[name] = self.workspace.spawn([program, *flags], self.directory / f"{name}.log", env)
