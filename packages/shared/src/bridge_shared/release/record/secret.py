"""How a record is kept in a Secret, and how large a release may be so that its next change fits too."""

import base64
import zlib
from typing import TypeVar

import orjson

from bridge_shared.api.reasons.release import Reason
from bridge_shared.errors import FinalError
from bridge_shared.kube.objects import Object, data_of, name_of
from bridge_shared.release.record.model import Record, Revision

AnyRecord = TypeVar("AnyRecord", bound=Record)

FORMAT = 1
SECRET_TYPE = "operator.gitlab.com/release-record"

_KEY = "record.json.gz"
_GZIP = 31
_LARGEST_STORED = 1_000_000  # A Secret holds 1 MiB.
_LARGEST_READ = 64 * 2**20
# In bytes, compressed. A Secret of 1 MiB must hold four of these: the last good render, what is applied,
# the new render, and the values that an upgrade set out with.
_LARGEST = 240_000

# A release from before there was a limit may be edited, as long as it grows no more than this.
_GROWTH = 1.01


def record_name(kind: str, name: str) -> str:
    return f"{name}.{kind.lower()}.release-record"


def encode(record: Record) -> dict[str, str]:
    packed = zlib.compress(record.model_dump_json(by_alias=True).encode(), 3, _GZIP)
    if len(packed) > _LARGEST_STORED:
        message = (
            "The release does not fit in its record, a Secret of 1 MiB. Render fewer or smaller objects."
        )
        raise FinalError(Reason.RECORD_TOO_LARGE, message)
    return {"format": base64.b64encode(b"%d" % FORMAT).decode(), _KEY: base64.b64encode(packed).decode()}


def decode(secret: Object, model: type[AnyRecord]) -> AnyRecord:
    subject = f"The release record, Secret {name_of(secret)},"
    try:
        data = data_of(secret)
        if (found := int(data["format"])) > FORMAT:
            message = f"{subject} has format {found}, and this Bridge knows {FORMAT}. Upgrade Bridge."
            raise FinalError(Reason.RECORD_UNREADABLE, message)
        text = zlib.decompressobj(_GZIP).decompress(data[_KEY], _LARGEST_READ)
        return model.model_validate(orjson.loads(text))
    except (KeyError, ValueError, zlib.error):
        message = (
            f"{subject} is damaged. Restore it from a backup, or delete it so that Bridge continues from "
            "the state of the cluster."
        )
        raise FinalError(Reason.RECORD_UNREADABLE, message) from None


def size_of(content: object) -> int:
    plain = content.to_json() if isinstance(content, Revision) else content
    return len(zlib.compress(orjson.dumps(plain), 3))


def refuse_if_too_large(size: int, replaced: Revision | None) -> None:
    if size > _LARGEST and (replaced is None or size > size_of(replaced) * _GROWTH):
        raise FinalError(
            Reason.RECORD_TOO_LARGE,
            f"The values, or the objects that they render, take {size // 1000} kB compressed, and the limit "
            f"is {_LARGEST // 1000} kB. Move large files into a ConfigMap or a Secret of your own.",
        )
