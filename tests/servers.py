"""Real programs for the tests to talk to, all on loopback."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

RULES = Path(__file__).parents[1] / "examples" / "alerts.yml"


def started(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, text=True, **options))
    stack.callback(process.kill)
    return process


def eventually(attempt):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except HTTPError as unready:
            unready.close()
        except OSError:
            pass
        time.sleep(0.2)
    pytest.fail("The server did not give the answer awaited")


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as answer:
        return answer.read().decode()


def prometheus(stack, program, folder, targets):
    """Scrapes the targets under the example's rules. Gives a function from a query to its series."""
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "pods", "static_configs": [{"targets": targets}]}],
    }
    (folder / "config.yml").write_text(json.dumps(config))
    options = ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    log = folder / "log"
    started(stack, program, *options, cwd=folder, stderr=stack.enter_context(log.open("w")))
    address = eventually(lambda: re.search(r"Listening on.*(127\.0\.0\.1:[1-9]\d*)", log.read_text()))[1]

    def ask(promql):
        answer = json.loads(fetch(f"http://{address}/api/v1/query?{urlencode({'query': promql})}"))
        return [(result["metric"], float(result["value"][1])) for result in answer["data"]["result"]]

    return ask


def chromium(program, folder, *arguments):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [program, *flags.split(), f"--user-data-dir={folder / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
