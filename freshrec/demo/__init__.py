"""A simulated shop, to show the service at work without any data of one's own."""

from freshrec.demo.show import run_demo

__all__ = ["run_demo"]
