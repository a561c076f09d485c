"""The running system: intake, journal, worker and trainer."""
