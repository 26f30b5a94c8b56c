"""deploy/alerts.yml, as Prometheus's own tool judges it."""

import re
import subprocess

import yaml
from support.server import Server
from support.user import CHECKOUT

RULES = CHECKOUT / "deploy/alerts.yml"
REQUESTS, CELLS = "kernelhost_http_requests_total", "kernelhost_executions_total"

# A series with an hour of trouble, an hour without, and any other series that the rule needs.
CASES = {
    "KernelhostDown": ('up{job="kernelhost"}', "0+0x60", "1+0x60"),
    "KernelhostNotReady": ("kernelhost_ready", "0+0x60", "1+0x60"),
    "KernelhostRestarting": ("kernelhost_start_time_seconds", "0+60x60", "5+0x60"),
    "KernelhostStateDiskFilling": ("kernelhost_state_free_bytes", "100-1x60", "9000-1x60"),
    "KernelhostRequestsFailing": (REQUESTS + '{code="5xx"}', "0+20x60", "0+1x60"),
    "KernelhostCellsLosingKernels": (CELLS + '{status="died"}', "0+20x60", "0+1x60"),
}
TRAFFIC = [(REQUESTS + '{code="2xx"}', "0+100x60"), (CELLS + '{status="ok"}', "0+100x60")]


def test_each_alert_fires_on_its_trouble_and_only_then(tmp_path):
    def hour(name, series, values, firing):
        inputs = [{"series": s, "values": v} for s, v in [(series, values), *TRAFFIC]]
        check = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "60m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}] * firing,
        }
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}

    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == set(CASES)
    tests = [hour(name, series, bad, True) for name, (series, bad, _) in CASES.items()]
    tests += [hour(name, series, good, False) for name, (series, _, good) in CASES.items()]
    (tmp_path / "tests.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": tests}))
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", tmp_path / "tests.yml"], check=True)


def test_every_metric_in_the_rules_is_one_that_a_server_gives(me):
    metrics = Server(me, "--preload", "none").request("GET", "/metrics").body.decode()
    names = set(re.findall(r"kernelhost_\w+", RULES.read_text()))
    assert names and names <= set(re.findall(r"^kernelhost_\w+", metrics, re.MULTILINE))
