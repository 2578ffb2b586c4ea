"""Running models on Ray Data. Ray itself is imported only when a cluster is needed."""

from kokanee.cluster.actor import ModelActor
from kokanee.cluster.session import connected

__all__ = ["ModelActor", "connected"]
