"""A simulated kubelet. It runs no container: it reports what a test tells it would have happened."""

from bridge_lab.kubelet.kubelet import Kubelet
from bridge_lab.kubelet.matching import environment

__all__ = ["Kubelet", "environment"]
