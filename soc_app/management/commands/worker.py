import gc
import os
import warnings
from argparse import ArgumentParser
from importlib import import_module
from typing import Any

import django
from django.conf import settings
from django.core.management.base import BaseCommand

from soc_app.queues import QUEUES, limit_threads, shares


class Command(BaseCommand):
    help = "Work on one queue. A deployment needs at least one worker for each."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("queue", choices=QUEUES)
        parser.add_argument("--processes", type=int, help="default: by queue and number of cores")
        parser.add_argument("--threads", type=int, help="for each process; default: by queue and number of cores")

    def handle(self, *args: str, queue: str, processes: int | None, threads: int | None, **options: Any) -> None:
        share = shares(settings.CORES)[queue]
        limit_threads(threads or share.threads)
        os.nice(share.niceness)  # pages and explanations come before bulk work
        warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
        django.setup()
        for library in share.libraries if settings.WARM_UP else ():
            import_module(library)  # using one here would hang the processes
        gc.freeze()  # a collection would write to every shared page
        from soc_app.celery import app

        arguments = ["--queues", queue, "--concurrency", str(processes or share.processes)]
        arguments += ["--hostname", f"{queue}.{os.getpid()}@%h", "--without-gossip", "--without-mingle"]
        arguments += ["--max-tasks-per-child", "1"] if share.rests else []
        app.worker_main(["--quiet", "worker", *arguments, "--without-heartbeat"])
