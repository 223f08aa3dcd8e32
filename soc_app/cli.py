"""The `firstlight` command."""

import os
import signal
import sys
from importlib import import_module

from detection.engine.errors import RefusalError
from soc_app.allocation import collect_rarely, keep_freed_memory

HELP = """\
Firstlight finds new attacks in network flows, explains them, and learns from your verdicts.

usage: firstlight COMMAND [OPTIONS]

Run the application
  up         Start everything on this machine and print its address
  token      Print a new API token
  models     List, train, compare, activate, export and import its models
  backup     Save the database and every stored file to one archive
  restore    Load a backup into an empty installation

Work on files, with no server
  scan       Print the ranked alerts of a capture, log or flow table
  train      Train a model on labelled flows, or learn a baseline
  evaluate   Measure how well attacks that were held out of training are found
  flows      Print a capture or log as a flow table

Feed a running server
  ship       Follow Zeek or Suricata logs, or a folder of captures
  collect    Receive NetFlow and IPFIX

Run one part of a larger deployment
  web        Serve the pages and the API
  worker     Score, train and explain
  scheduler  Start the periodic jobs
  prepare    Create or upgrade the database's tables

`firstlight COMMAND --help` lists a command's options. Django's own commands work too: see `firstlight help`.
"""

# These run without loading the Django apps, which keeps them quick to start and free of any database.
STANDALONE = {
    **dict.fromkeys(["flows", "train", "scan", "ship", "collect"], "detection"),
    "evaluate": "analysts.lab",
    **dict.fromkeys(["up", "web", "worker", "warm_up"], "soc_app"),
}
ON_FILES = ("flows", "train", "scan")
NUMERIC = ("train", "scan", "evaluate", "worker")


def main() -> None:
    try:
        run(sys.argv[1:])
        sys.stdout.flush()
    except RefusalError as refusal:
        sys.exit(f"firstlight: {refusal}")
    except BrokenPipeError:
        # Python flushes standard output again as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        sys.exit(f"firstlight: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def run(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ON_FILES:
        collect_rarely()
    else:
        os.environ["DJANGO_SETTINGS_MODULE"] = "soc_app.settings"
    if name in ("-h", "--help"):
        print(HELP, end="")
    elif name == "--version":
        from importlib.metadata import version

        print("Firstlight", version("firstlight"))
    elif name in STANDALONE:
        if name in NUMERIC:
            keep_freed_memory()
        command = import_module(f"{STANDALONE[name]}.management.commands.{name}").Command()
        command.requires_system_checks = []
        command.suppressed_base_arguments = {
            *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
        }
        command.run_from_argv(["firstlight", *arguments])
    else:
        run_with_apps(arguments)


def run_with_apps(arguments: list[str]) -> None:
    from django.core.management import execute_from_command_line
    from django.db import OperationalError

    try:
        execute_from_command_line(["firstlight", *arguments])
    except OperationalError as error:
        raise RefusalError(
            f"The database does not answer: {str(error).splitlines()[0]}\n"
            "Start `firstlight up` with the same FIRSTLIGHT_DATA_DIR, or check DATABASE_URL."
        ) from error
