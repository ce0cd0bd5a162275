"""The commands and their options. Each imports its work only when it runs, so --help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crawler import __version__
from crawler.runner import processes
lazy from crawler.cli import arguments, crawling, exploring, inspecting, scaffolding

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


class Form(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"


def _repeatable(flag: str, metavar: str, help: str) -> object:
    return Option(flag, metavar=metavar, help=help, default_factory=list, show_default=False)


Name = Annotated[
    str, Argument(metavar="NAME", help="A spider's name, a .py file, or a site's URL.")
]
Args = Annotated[list[str], _repeatable("-a", "KEY=VALUE", "An argument for the spider.")]
Sets = Annotated[list[str], _repeatable("-s", "KEY=VALUE", "A setting, over settings.toml.")]
Adds = Annotated[
    list[str], _repeatable("-o", "FILE", "Add the items to a file; - is standard output.")
]
Replaces = Annotated[list[str], _repeatable("-O", "FILE", "Replace a file with the items.")]
JobId = Annotated[
    str | None,
    Option(
        "--job",
        metavar="ID",
        help="Name the job. The same ID resumes it, retries its losses, or does nothing.",
    ),
]
WhichJob = Annotated[
    str | None, Option("--job", metavar="ID", help="The job with this ID, not the latest.")
]
StoreUrl = Annotated[
    str | None,
    Option(
        "--store",
        metavar="URL",
        envvar="CRAWLER_STORE",
        help="A PostgreSQL database that holds the job.",
    ),
]
LogLevel = Annotated[
    Level, Option("-L", "--loglevel", case_sensitive=False, help="How much to log.")
]
Logfile = Annotated[Path | None, Option(metavar="FILE", help="Write the log to a file.")]
Workers = Annotated[int, Option(metavar="N", min=1, help="Processes to crawl with.")]
ReportFile = Annotated[
    Path | None, Option("--report", metavar="FILE", help="Write the summary as .json or .html.")
]
Url = Annotated[str, Argument(metavar="URL")]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"crawler {__version__}")
        raise typer.Exit


@app.callback()
def crawler(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Crawl web sites at the speed that they allow, and lose nothing."""


@app.command()
def crawl(
    name: Name,
    args: Args,
    sets: Sets,
    adds: Adds,
    replaces: Replaces,
    urls: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Start from a list of URLs: text, CSV, .xlsx, or - for standard input.",
        ),
    ] = None,
    url_column: Annotated[
        str | None, Option(metavar="NAME", help="The list's column of URLs.")
    ] = None,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Finish after so many items.")
    ] = None,
    resume: Annotated[
        bool | None,
        Option(
            "--resume/--fresh",
            help="Go on with an unfinished job, or start again.",
            show_default=False,
        ),
    ] = None,
    job: JobId = None,
    cache: Annotated[
        bool, Option("--cache", help="Keep responses, and replay those from earlier runs.")
    ] = False,
    workers: Workers = 1,
    store: StoreUrl = None,
    report: ReportFile = None,
    level: LogLevel = Level.info,
    logfile: Logfile = None,
) -> None:
    """Run a spider, or resume its unfinished job."""
    started_workers = processes.start_ahead(workers - 1)
    assignment = processes.assignment()
    options = arguments.run_options(
        name, args, sets, job, store, arguments.targets(adds, replaces), workers
    )
    options.urls = urls if urls in (None, "-") else str(Path(urls or "").absolute())
    options.url_column, options.limit = url_column, limit
    options.resume, options.cache = resume, cache
    options.started_workers = started_workers
    crawling.run(options, assignment, name, level, logfile, report)


@app.command()
def retry(
    name: Name,
    args: Args,
    sets: Sets,
    job: WhichJob = None,
    workers: Workers = 1,
    store: StoreUrl = None,
    report: ReportFile = None,
    level: LogLevel = Level.info,
    logfile: Logfile = None,
) -> None:
    """Fetch again what the latest job lost, into the same outputs."""
    assignment = processes.assignment()
    options = arguments.run_options(name, args, sets, job, store, None, workers)
    crawling.run(arguments.as_retry(options, assignment), assignment, name, level, logfile, report)


@app.command()
def status(
    name: Name, args: Args, job: WhichJob = None, store: StoreUrl = None, report: ReportFile = None
) -> None:
    """Show where the latest job stands."""
    with inspecting.opened(name, args, job, store) as found:
        inspecting.status(found, name, report)


@app.command()
def failures(
    name: Name,
    args: Args,
    form: Annotated[Form, Option("--format", help="json and csv list every one.")] = Form.text,
    job: WhichJob = None,
    store: StoreUrl = None,
) -> None:
    """List what was lost, skipped or dropped, by cause."""
    with inspecting.opened(name, args, job, store) as found:
        inspecting.failures(found, form)


@app.command()
def why(name: Name, url: Url, args: Args, job: WhichJob = None, store: StoreUrl = None) -> None:
    """Tell what became of one URL, and how the crawl came to it."""
    with inspecting.opened(name, args, job, store) as found:
        inspecting.why(found, url)


@app.command()
def export(
    name: Name,
    args: Args,
    adds: Adds,
    replaces: Replaces,
    job: WhichJob = None,
    store: StoreUrl = None,
) -> None:
    """Write the latest job's items, in any format."""
    with inspecting.opened(name, args, job, store) as found:
        inspecting.export(found, arguments.targets(adds, replaces))


@app.command()
def init(folder: Annotated[Path, Argument(help="Made if it is missing.")] = Path()) -> None:
    """Start a project, with a spider that runs at once."""
    scaffolding.init(folder)


@app.command()
def new(name: str, url: Annotated[str | None, Argument(help="Where it starts.")] = None) -> None:
    """Add a spider to the project."""
    scaffolding.new(name, url)


@app.command("list")
def list_spiders() -> None:
    """List the project's spiders."""
    exploring.list_spiders()


@app.command()
def settings(
    sets: Sets,
    name: Annotated[str | None, Argument(help="A spider, to include its custom_settings.")] = None,
) -> None:
    """Show the settings in force, and where each came from."""
    exploring.show_settings(name, sets)


@app.command()
def fetch(
    url: Url,
    sets: Sets,
    css: Annotated[str | None, Option(metavar="SELECTOR", help="Print what this selects.")] = None,
    headers: Annotated[bool, Option("--headers", help="Print the headers.")] = False,
) -> None:
    """Fetch one URL with the project's settings, and print it."""
    exploring.fetch(url, sets, css, headers)


@app.command()
def shell(url: Url, sets: Sets) -> None:
    """Fetch one URL, and try selectors on it in Python."""
    exploring.shell(url, sets)
