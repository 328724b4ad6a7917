"""Options and exit statuses. Spark is imported only once they have been checked."""

import argparse
import importlib.util
from typing import Sequence

from . import Failure, program, say

EXAMPLES = """examples:
  ringside-fleet ingest recordings/ table/
  ringside-fleet merge table/ --where "labels['service'] = 'web'" -o web.pb.gz
  ringside-fleet profgen table/ --binary app --where "day >= '2030-01-01'" -o app.prof"""

PROFGEN_NOTE = "Other options after TABLE, such as --format, go to `ringside profgen`."
EXIT_INTERRUPTED = 130


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ringside-fleet",
        description="Keeps a fleet's recordings in one table, with Apache Spark, and makes profiles of any slice.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    master_help = "Spark's master, such as yarn or local[4] (that of Spark's configuration)"
    parser.add_argument("--master", metavar="URL", help=master_help)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.", allow_abbrev=False)
        command.add_argument("--master", metavar="URL", default=argparse.SUPPRESS, help=master_help)
        return command

    ingest = add_command("ingest", "add the recordings that are new to a table")
    ingest.epilog = "The exit status is 3 if damaged or unfinished files were skipped."
    ingest.add_argument("recordings", metavar="RECORDINGS", nargs="+", help="a folder, a file or a glob")
    ingest.add_argument("table", metavar="TABLE", help="a folder, which is made if need be")
    ingest.add_argument("--symfs", metavar="DIR", help="look for binaries under DIR, on each executor")
    ingest.add_argument("--buildid-dir", metavar="DIR", help="perf's build-ID cache, on each executor")

    merge = add_command("merge", "sum a slice of a table into one pprof file")
    profgen = add_command("profgen", "make a compiler's profile for one binary from a slice of a table")
    for command in merge, profgen:
        command.add_argument("table", metavar="TABLE")
        command.add_argument(
            "--where", metavar="SQL", default="true", help="the slice, by host, time, labels and so on"
        )
        command.add_argument("-o", "--output", metavar="FILE", required=True, help="where to write it")
    merge.add_argument("-e", "--event", metavar="NAME", help="the event, if the slice has several")
    merge.add_argument("--by", metavar="KEYS", default="", help="labels to keep apart, such as host,release")
    profgen.add_argument("--binary", metavar="FILE", required=True, help="the program or library, on this machine")
    profgen.epilog = PROFGEN_NOTE
    return parser


def run(options: argparse.Namespace, others: list[str]) -> int:
    ringside = program.find()
    build_id = program.check_profgen(ringside, options.binary, others) if options.command == "profgen" else ""
    if not importlib.util.find_spec("pyspark"):
        raise Failure("this Python has no pyspark; run it with one that has, or under spark-submit")
    from . import cluster, ingest, slices

    with cluster.connect(options.master, ringside) as spark:
        if options.command == "ingest":
            places = {"--symfs": options.symfs, "--buildid-dir": options.buildid_dir}
            search = [f"{option}={place}" for option, place in places.items() if place]
            return ingest.ingest(spark, options.recordings, options.table, search)
        chosen = slices.Slice(spark, options.table, options.where)
        if options.command == "merge":
            slices.merge(chosen, options.event, options.by.replace(",", " ").split(), options.output)
        else:
            slices.profgen(chosen, build_id, program.profgen_command(ringside, options.binary, others), options.output)
        return 0


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options, others = parser.parse_known_args(arguments)
    if others and options.command != "profgen":
        parser.error(f"{others[0]} is not supported")
    try:
        return run(options, others)
    except Failure as failure:
        for line in str(failure).splitlines():
            say(line)
        return 1
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
