"""Penalties on the coefficients. Each is one file that implements `protocol.Penalty`."""

from .elastic_net import ElasticNet, make_elastic_net
from .protocol import Penalty

__all__ = ["ElasticNet", "Penalty", "make_elastic_net"]
