"""The command line. Imports are local, so that `--help` and the client commands start quickly."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from freshrec import file_options
from freshrec.evaluate.command import evaluate
from freshrec.files.options import Options
from recsys.errors import FreshrecError

if TYPE_CHECKING:
    from freshrec.clients.blocking import Client
    from freshrec.settings import Settings

app = typer.Typer(
    help="A streaming recommender that learns from each event in milliseconds.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Port = Annotated[int | None, Option(help="The port to listen on.", show_default="8080")]
Url = Annotated[str, Option(envvar="FRESHREC_URL", help="The running service.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
_URL = "http://127.0.0.1:8080"


def _role(run: Callable[[Settings], None]) -> None:
    """Makes a command that takes the options which all roles share."""

    def command(
        data: Annotated[str | None, Option(help="The data directory.", show_default="freshrec-data")] = None,
        host: Annotated[
            str | None, Option(help="The address to listen on.", show_default="127.0.0.1")
        ] = None,
        port: Port = None,
        kafka: Annotated[str | None, Option(help="HOST:PORT of Kafka.", show_default="embedded")] = None,
        redis: Annotated[str | None, Option(help="The URL of Redis.", show_default="embedded")] = None,
        namespace: Annotated[
            str | None, Option(help="Prefixes topics, groups and keys.", show_default="freshrec")
        ] = None,
        config: Annotated[
            Path | None, Option(envvar="FRESHREC_CONFIG", help="A TOML file of settings.")
        ] = None,
        log_format: Annotated[str | None, Option(help="text or json.", show_default="text")] = None,
    ) -> None:
        from freshrec.logs import start_logging
        from freshrec.settings import load_settings

        flags = {
            "data": data,
            "host": host,
            "port": port,
            "kafka": kafka,
            "redis": redis,
            "namespace": namespace,
        }
        settings = load_settings(config, log_format=log_format, **flags)
        start_logging(run.__name__, settings.log_format)
        try:
            run(settings)
        except FreshrecError as error:
            if settings.log_format != "json":
                raise
            logging.getLogger(__name__).error("%s", error)
            raise typer.Exit(1) from None

    app.command(run.__name__, help=run.__doc__)(command)


@app.command()
def demo(
    port: Port = None,
    url: Annotated[str | None, Option(help="Only send the shop to this service, for good.")] = None,
) -> None:
    """Run everything with simulated shop traffic. Nothing is kept."""
    from freshrec.demo import PLACEMENTS, run_demo
    from freshrec.logs import start_logging
    from freshrec.processes import stop_on_signals
    from freshrec.serve import serve_all
    from freshrec.settings import load_settings

    start_logging("demo")
    if url:
        run_demo(url, stop_on_signals())
        return
    with tempfile.TemporaryDirectory(prefix="freshrec-demo-") as data:
        # Made-up events must not reach a real Kafka, Redis or shelf that the environment names.
        serve_all(
            load_settings(
                None,
                data=data,
                port=port,
                kafka="",
                redis="",
                shared="",
                host="127.0.0.1",
                keys={},
                source=(),
                placements=PLACEMENTS,
            ),
            run_demo,
        )


@_role
def serve(settings: Settings) -> None:
    """Run every role on this machine."""
    from freshrec.serve import serve_all

    serve_all(settings)


@_role
def worker(settings: Settings) -> None:
    """Read Kafka, keep the counts current and publish lists."""
    from freshrec import roles

    roles.worker(settings)


@_role
def trainer(settings: Settings) -> None:
    """Retrain on a schedule and on request."""
    from freshrec import roles

    roles.trainer(settings)


@_role
def lookup(settings: Settings) -> None:
    """Answer HTTP calls."""
    from freshrec import roles
    from freshrec.backends import Backends
    from freshrec.processes import stop_on_signals

    stop, listener, backends = stop_on_signals(), roles.bind(settings), Backends(settings)
    _ = backends.store, backends.journal
    roles.announce(settings, f"The lookup service is at {roles.listen(settings, listener)}.")
    roles.lookup(settings, backends, listener, stop)


@_role
def doctor(settings: Settings) -> None:
    """Check Kafka, Redis and the mappings, and change nothing."""
    from freshrec.doctor import FAULT, examine
    from freshrec.terminal import printable

    levels = set()
    for level, text in examine(settings):
        print(f"{level:8}{printable(text)}", flush=True)
        levels.add(level)
    if FAULT in levels:
        raise typer.Exit(1)


@app.command("import")
def import_(
    files: Annotated[
        list[Path] | None, Argument(help="Events: CSV, JSON, Parquet or xlsx; - is standard input.")
    ] = None,
    items: Annotated[Path | None, Option(help="A file of items.")] = None,
    users: Annotated[Path | None, Option(help="A file of users.")] = None,
    replace: Annotated[bool, Option("--replace", help="Make items that --items lacks unavailable.")] = False,
    url: Url = _URL,
    map_: file_options.Map = None,
    items_map: file_options.ItemsMap = None,
    users_map: file_options.UsersMap = None,
    where: file_options.Where = None,
    source: file_options.SourceName = None,
    dates: file_options.Dates = None,
    decimal: file_options.Decimal = None,
    encoding: file_options.Encoding = "utf-8",
    header: file_options.Header = None,
    sheet: file_options.Sheet = None,
) -> None:
    """Load files into a running service, and wait until they are served."""
    from freshrec.importing import import_files
    from freshrec.processes import calm_collector

    calm_collector()
    if not (files or items or users):
        raise FreshrecError("name a file of events, --items or --users")
    if replace and not items:
        raise FreshrecError("--replace goes with --items")
    client = _client(url)
    given = Options(
        map_,
        file_options.source_named(source, client.sources),
        where or (),
        dates,
        decimal,
        encoding,
        header,
        sheet,
    )
    options = file_options.by_kind(given, bool(files), items_map, users_map)
    if not import_files(client, files or [], items, users, options, replace):
        raise typer.Exit(1)


@app.command()
def export(folder: Annotated[Path, Argument(help="A new folder.")], url: Url = _URL) -> None:
    """Write all stored data as files. `freshrec import FOLDER` restores it."""
    from freshrec import backup

    counts = backup.export(_client(url), folder)
    print(f"{folder} holds", ", ".join(f"{count:,} {part}" for part, count in counts.items()) + ".")


@app.command()
def train(url: Url = _URL, as_json: AsJson = False) -> None:
    """Retrain now, wait, and print the report."""
    _show(_client(url).train(), as_json)


app.command()(evaluate)


@app.command()
def models(
    rollback: Annotated[
        bool, Option("--rollback", help="Go back to the model before the active one.")
    ] = False,
    to: Annotated[str | None, Option(help="Go to this version, or to `blend` for no model.")] = None,
    url: Url = _URL,
    as_json: AsJson = False,
) -> None:
    """List the training runs and their models, or roll back."""
    from freshrec.terminal import runs_table

    if rollback or to:
        _show(_client(url).rollback(to), as_json)
    elif as_json:
        _show(_client(url).models(), as_json)
    else:
        print("\n".join(runs_table(**_client(url).models())))


@app.command()
def status(url: Url = _URL, as_json: AsJson = False) -> None:
    """Show what a running service holds, and how far behind it is."""
    _show(_client(url).status(), as_json)


@app.command()
def experiments(url: Url = _URL, as_json: AsJson = False) -> None:
    """Show how each variant of each placement is doing."""
    from freshrec.terminal import experiment_tables

    report = _client(url).experiments()
    print(json.dumps(report, indent=2) if as_json else "\n".join(experiment_tables(report)))


@app.command()
def rejects(
    retry: Annotated[bool, Option("--retry", help="Read them again, with today's mappings.")] = False,
    url: Url = _URL,
    as_json: AsJson = False,
) -> None:
    """List the bad records by reason, or retry them."""
    from freshrec.terminal import reject_groups

    client = _client(url)
    if retry:
        report = client.retry_rejects()
        client.wait(report.pop("receipt"), 3600)
        _show(report, as_json)
    elif as_json:
        _show(client.rejects(), as_json)
    else:
        print("\n".join(reject_groups(**client.rejects())))


@app.command()
def verify(url: Url = _URL, as_json: AsJson = False) -> None:
    """Compare the live counts with SciPy's. Exits with 0 when they are equal."""
    report = _client(url).verify()
    _show(report, as_json)
    if not report["equal"]:
        raise typer.Exit(1)


def _client(url: str) -> Client:
    from freshrec.clients.blocking import Client

    return Client(url)


def _show(report: dict[str, Any], as_json: bool) -> None:
    from freshrec.terminal import outline

    print(json.dumps(report, indent=2) if as_json else "\n".join(outline(report)))


def main() -> None:
    code = 0
    try:
        app()
    except FreshrecError as error:
        print(f"freshrec: {error}", file=sys.stderr)
        code = 1
    except SystemExit as exit_:
        code = int(exit_.code or 0)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # without waiting for threads that a Kafka client may have left
