"""Measures freshrec beside its baselines and prints one table."""

import argparse
import importlib
import signal
import sys
import time

from benchmarks.growth import keep
from benchmarks.report import BenchmarkError, Figure, print_report
from benchmarks.rig import Rig
from benchmarks.synthetic import SIZES
from ops.server import LaunchError

# Each names a module with `measure(rig)`, or with `baseline(rig)` and `measure(rig, baseline)`. They run in
# this order: first those that need no loaded product, and last those that add events to it or stop it.
ALONE = ["als", "nearest", "python", "retail", "importing", "skew"]
ON_THE_PRODUCT = ["catchup", "lookups", "memory", "freshness", "ingest", "operations", "ranking"]
NAMES = ALONE + ON_THE_PRODUCT
ONLY_ON_KAFKA = {"catchup", "freshness"}


def run(rig: Rig, names: list[str], figures: list[Figure]) -> None:
    """Adds to `figures` as it goes, so that a late failure keeps the earlier ones."""
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    # Baselines go first, so that the product's background work never slows them.
    baselines = {}
    for name, module in modules.items():
        if hasattr(module, "baseline"):
            _announce(f"{name}: baseline")
            baselines[name] = [module.baseline(rig)]
    for name, module in modules.items():
        _announce(f"{name}: freshrec")
        figures += module.measure(rig, *baselines.get(name, []))


def _announce(step: str) -> None:
    print(time.strftime("%H:%M:%S"), step, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; default all")
    parser.add_argument("--size", choices=SIZES, default="usual")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--embedded", action="store_true", help="run the product without Kafka and Redis")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")

    if args.embedded and ONLY_ON_KAFKA.intersection(args.names):
        parser.error(f"{' and '.join(sorted(ONLY_ON_KAFKA))} cannot run embedded")
    chosen = args.names or (set(ON_THE_PRODUCT) - ONLY_ON_KAFKA if args.embedded else NAMES)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the rig's gigabytes are deleted
    size = SIZES[args.size]
    figures: list[Figure] = []
    try:
        with Rig(size, args.seed, args.embedded) as rig:
            run(rig, [name for name in NAMES if name in chosen], figures)
    except (BenchmarkError, LaunchError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    finally:
        if figures:
            title = f"{size.events:,} events, {size.users:,} users, {size.items:,} items, seed {args.seed}"
            print_report(title + ", embedded" * args.embedded, figures)
            if not args.embedded:
                keep(args.size, figures)


if __name__ == "__main__":
    main()
