"""Whose an object is, and what must not be taken away: data, a running Job, and the pod of a failed one."""

from dataclasses import dataclass

from bridge_shared.api import names
from bridge_shared.api.meta import Resource
from bridge_shared.errors import plugin_command
from bridge_shared.kube.objects import Object, annotations_of, dig, labels_of, selector
from bridge_shared.release.objects import pods, readiness
from bridge_shared.release.objects.manifests import hook_events

_DATA = ("Secret", "PersistentVolumeClaim", "PersistentVolume", "VolumeSnapshot")
CHECK = "check"


def is_kept(obj: Object) -> bool:
    """Never pruned, replaced or deleted by us, nor by the garbage collector."""
    return obj["kind"] in _DATA or annotations_of(obj).get("helm.sh/resource-policy") == "keep"


def gets_owner_reference(obj: Object) -> bool:
    """A Job that is no hook may be a migration, which deleting the resource must not kill."""
    may_migrate = obj["kind"] == "Job" and not hook_events(obj)
    return "namespace" in obj["metadata"] and not is_kept(obj) and not may_migrate


@dataclass(frozen=True)
class Owner:
    kind: str
    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, resource: Resource) -> "Owner":
        return cls(resource.KIND, resource.metadata.namespace, resource.metadata.name, resource.metadata.uid)

    @property
    def labels(self) -> dict[str, str]:
        return {
            names.RELEASE_NAME: self.name,
            names.RELEASE_NAMESPACE: self.namespace,
            names.RELEASE_KIND: self.kind,
        }

    @property
    def selector(self) -> str:
        return selector(self.labels)

    def command(self, verb: str) -> str:
        return plugin_command(verb, self.kind, self.name, self.namespace)

    def stamp(self, obj: Object) -> Object:
        metadata = obj["metadata"] | {"labels": labels_of(obj) | self.labels}
        metadata.pop("ownerReferences", None)
        if gets_owner_reference(obj):
            target = {"kind": self.kind, "name": self.name, "uid": self.uid}
            reference = {"apiVersion": names.API_VERSION, **target}
            metadata["ownerReferences"] = [reference | {"controller": True, "blockOwnerDeletion": True}]
        return obj | {"metadata": metadata}

    def has_labelled(self, obj: Object) -> bool:
        return self.labels.items() <= labels_of(obj).items()

    def is_referenced_by(self, obj: Object) -> bool:
        return any(it["uid"] == self.uid for it in dig(obj, "metadata", "ownerReferences", default=[]))

    def rival(self, obj: Object) -> str | None:
        """Who else lays claim to an object, and what to do about it."""
        labels, adopt = labels_of(obj), self._adopt
        rename = "Give one of the two another name."
        if self.has_labelled(obj) or self.is_referenced_by(obj):
            return None
        if names.RELEASE_KIND in labels and names.RELEASE_NAME in labels:
            other = f"{labels.get(names.RELEASE_NAMESPACE)}/{labels[names.RELEASE_NAME]}"
            return f"belongs to {labels[names.RELEASE_KIND]} {other}. {rename}"
        for owner in dig(obj, "metadata", "ownerReferences", default=[]):
            if (owner["apiVersion"], owner["kind"]) == (f"{names.GROUP}/v1beta1", "GitLab"):
                return f"belongs to the v1beta1 GitLab {owner['name']}. {adopt} v1beta1"
            if owner.get("controller"):
                return f"belongs to {owner['kind']} {owner['name']}. {rename}"
        if release := annotations_of(obj).get("meta.helm.sh/release-name"):
            adoptable = self.kind == "GitLabCore" and release == self.name
            return f"belongs to the Helm release {release}. {f'{adopt} helm' if adoptable else rename}"
        return None

    def stranger(self, obj: Object) -> str:
        """What to do about an object that is not this release's, and that nobody else claims."""
        chart_labels = {"release": self.name, "heritage": "Helm"}
        if self.kind == "GitLabCore" and chart_labels.items() <= labels_of(obj).items():
            return f"was applied from GitLab's chart by someone else. {self._adopt} manifests"
        return "already exists and is not part of this release. Remove it, or rename one of the two."

    @property
    def _adopt(self) -> str:
        return f"To take it over, run: kubectl bridge adopt {self.name} -n {self.namespace} --from"


def must_finish(obj: Object) -> bool:
    """Whether this is a running Job that may be changing data: any but a hook or a check."""
    disposable = hook_events(obj) or labels_of(obj).get(names.JOB_ROLE) == CHECK
    return obj["kind"] == "Job" and not disposable and readiness.outcome(obj) is None


def keeping_evidence(manifest: Object, live: Object | None = None) -> Object:
    """A Job as it is sent: neither it nor the pod that says why it failed may go by itself."""
    if manifest["kind"] != "Job" or not dig(manifest, "spec", "template", "spec"):
        return manifest
    job = pods.copy_of(manifest)
    # With a time to live, it could end and go between two passes.
    job["spec"].pop("ttlSecondsAfterFinished", None)
    pod = job["spec"]["template"]["spec"]
    if pod.get("restartPolicy") == "OnFailure":
        # The Job controller deletes such a pod at the backoff limit. An existing template is immutable.
        pod["restartPolicy"] = dig(live, "spec", "template", "spec", "restartPolicy", default="Never")
    return job
