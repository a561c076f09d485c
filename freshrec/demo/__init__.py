"""A simulated shop, for `freshrec demo`."""

from freshrec.demo.shop import PLACEMENTS
from freshrec.demo.show import run_demo

__all__ = ["PLACEMENTS", "run_demo"]
