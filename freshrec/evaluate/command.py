"""The command's options. It imports the rest only when it runs, so that `--help` starts quickly."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from freshrec import file_options
from freshrec.files.options import Options

REPORT = Path("freshrec-report.html")


def evaluate(
    file: Annotated[Path, Argument(help="Events: CSV, JSON, Parquet or xlsx; - is standard input.")],
    items: Annotated[Path | None, Option(help="A file of items.")] = None,
    users: Annotated[Path | None, Option(help="A file of users.")] = None,
    protocol: Annotated[
        str | None, Option(help="replay, leave-one-out, holdout or ratings.", show_default="replay")
    ] = None,
    test: Annotated[Path | None, Option(help="The held-out events of the protocol holdout.")] = None,
    model: Annotated[
        list[str] | None, Option(help="A model to score beside popular; repeatable.", show_default="default")
    ] = None,
    config: Annotated[Path | None, Option(envvar="FRESHREC_CONFIG", help="A TOML file of settings.")] = None,
    options: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="An option, such as related.shrinkage=5; repeatable."),
    ] = None,
    questions: Annotated[
        int | None, Option(min=1, help="Ask at most this many.", show_default="5000 in replay, else all")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the order of equal times, and for the intervals.")] = 0,
    keep_order: Annotated[bool, Option("--keep-order", help="Do not shuffle equal times.")] = False,
    repeats: Annotated[bool, Option("--repeats", help="Recommend and score repurchases too.")] = False,
    save_split: Annotated[
        Path | None, Option(metavar="DIR", help="Write the training rows and questions for your recommender.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Score your recommender's answers to a saved split.")
    ] = None,
    candidates: Annotated[
        str | None, Option(metavar="50,100,200", help="Score default with each number of candidates.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="The HTML report.", show_default=f"{REPORT}, unless --json")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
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
    """Score models on your own log, offline, beside the best-sellers and your own recommender."""
    import json

    from freshrec.evaluate import output
    from freshrec.evaluate.baseline import read_baseline, write_split
    from freshrec.evaluate.options import check_writable, engine_config, sweep_sizes
    from freshrec.evaluate.reading import read_log
    from freshrec.settings import load_settings
    from recsys.errors import FreshrecError
    from recsys.evaluation.comparison import Comparison, rating_configs
    from recsys.evaluation.protocols import RATINGS, Rules, protocol_named
    from recsys.evaluation.ratings import cross_validate, folds
    from recsys.registry import DEFAULT, DEFAULT_FOR_RATINGS

    protocol, engine = protocol or ("holdout" if test else "replay"), engine_config(config, options or [])
    if test and protocol != "holdout":
        raise FreshrecError("--test goes with --protocol holdout, which scores predicted ratings too")
    mapping = file_options.source_named(source, lambda: list(load_settings(config).source))
    given = Options(map_, mapping, where or (), dates, decimal, encoding, header, sheet)
    reading = file_options.by_kind(given, True, items_map, users_map)
    inputs = [file, test, items, users, config, baseline]
    if report := report or (None if as_json else REPORT):
        check_writable(report, inputs)
    if protocol == RATINGS:
        if save_split or baseline or candidates or questions or repeats:
            raise FreshrecError(
                "the protocol ratings asks for no lists, so it takes no "
                "--save-split, --baseline, --candidates, --questions or --repeats"
            )
        configs = rating_configs(
            engine, model or [DEFAULT_FOR_RATINGS if engine.model == DEFAULT else engine.model]
        )
        output.note(f"Reading {file}")
        log = read_log(file, items, users, engine, output.note, None, reading)
        tests = folds(log, seed)
        with output.progress(sum(map(len, tests))) as progress:
            summary = cross_validate(log, tests, configs, seed, progress)
        facts = output.describe_folds(log, tests, seed)
    else:
        split_of, comparison = (
            protocol_named(protocol),
            Comparison(engine, model or [engine.model], sweep_sizes(candidates)),
        )
        output.note(f"Reading {file}")
        log = read_log(file, items, users, engine, output.note, test, reading)
        split = split_of(log, Rules(seed, keep_order, repeats, questions))
        lists = read_baseline(baseline, split, output.note) if baseline else None
        if save_split:
            write_split(save_split, split, inputs)
            output.note(
                f"The split is in {save_split}. Answer its questions.csv, and pass that as --baseline."
            )
        with output.progress(len(split.questions)) as progress:
            summary = comparison.run(split, lists, progress)
        output.note_failed_trainings(summary)
        facts = output.describe(split)
    title = f"{file.name}: {protocol}"
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        output.show(title, facts, summary)
    if report:
        from freshrec.evaluate.report import write_report

        write_report(report, title, facts, summary)
        output.note(f"The report is in {report}.")
