"""Many instances share one fetch of the repository's index, however large."""

import pytest
import yaml

from bridge_lab.assertions.waiting import eventually
from bridge_lab.resources.instance import latest

INSTANCES = 20


@pytest.mark.soak
def test_a_60_mb_index_is_fetched_once_in_bounded_memory_while_probes_answer(site, api):
    other = {"name": "other", "description": "x" * 1900, "urls": ["other.tgz"], "version": "1.0.0"}
    entry = yaml.safe_dump([other]).replace("\n", "\n  ").rstrip()
    ours = yaml.safe_dump([{"name": "gitlab", "version": "10.3.0", "urls": ["gitlab-10.3.0.tgz"]}]).replace(
        "\n", "\n  "
    )
    index = "apiVersion: v1\nentries:\n  other:\n" + f"  {entry}\n" * 31_000 + f"  gitlab:\n  {ours}"
    assert len(index) > 60_000_000
    site.repository.serve("/index.yaml", index.encode())
    controller = site.start({"DYNAMIC_CHART_POLL_INTERVAL": "2s"})

    # A reference that is missing keeps them from costing twenty installs.
    absent = {"valuesFrom": [{"kind": "ConfigMap", "name": "absent"}]}
    instances = [site.create(latest(10), name=f"gitlab-{n}", chart=absent) for n in range(INSTANCES)]

    def selected():
        if controller.probe("/healthz") != 200:
            raise RuntimeError("the liveness probe failed")
        return all(it.status["availableVersion"] == "10.3.0" for it in instances)

    eventually(selected, 240)
    eventually(lambda: len(site.repository.requests) > 1)
    assert [it.status for it in site.repository.requests if it.status != 304] == [200]
    assert controller.memory_mib(peak=True) < 120
