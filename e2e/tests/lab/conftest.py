import pytest

from bridge_lab import manifests


@pytest.fixture
def workload(api):
    return lambda kind, name, **options: api.create(manifests.workload(kind, name, **options))
