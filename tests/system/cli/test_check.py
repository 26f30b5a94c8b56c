import json
import subprocess

import pytest
from support.jailed import refusing

ESSENTIAL = ["seccomp", "mount_setattr", "open_tree", "pivot_root", "close_range", "openat2"]


def check(user, *options, prefix=()):
    process = user.spawn(
        [*prefix, user.program, "check", "--json", *options], stdout=subprocess.PIPE
    )
    return json.loads(process.communicate()[0]), process.returncode


def test_check_reports_each_control_and_a_fix_for_any_that_is_limited(user):
    report, status = check(user)
    assert (status, report["ok"]) == (0, True)
    assert {"jail", "users", "landlock", "memory", "cpus", "pids", "disk"} <= set(
        report["findings"]
    )
    text = user.run("check").stdout
    for finding in report["findings"].values():
        assert (finding["status"] == "ok") == (finding["fix"] is None)
        assert finding["detail"] in text and (finding["fix"] or "") in text


@pytest.mark.parametrize("missing", [[], ["landlock_create_ruleset"]], ids=["all", "no-landlock"])
def test_every_probe_is_stopped_with_or_without_landlock(user, missing):
    scratch = user.mkdir(user.folder / "scratch")
    user.env["TMPDIR"] = str(scratch)
    report, status = check(user, "--probe", prefix=refusing(*missing))
    verdicts = [each["verdict"] for each in report["probes"]]
    assert status == 0 and "breached" not in verdicts and verdicts.count("held") >= 25
    assert not missing or report["findings"]["landlock"]["status"] == "limited"
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("missing", ESSENTIAL)
def test_no_jail_is_built_without_an_essential_part_of_linux(user, missing):
    report, status = check(user, prefix=refusing(missing))
    assert (status, report["ok"]) == (3, False)
    assert "Function not implemented" in report["findings"]["jail"]["detail"]


def test_a_filter_like_dockers_is_named_as_the_obstacle(user):
    prefix = refusing("unshare", "mount", "open_tree", "pivot_root", error="EPERM")
    report, status = check(user, prefix=prefix)
    assert status == 3 and "seccomp" in report["findings"]["jail"]["fix"]


def test_a_cgroup_option_that_names_no_cgroup_is_bad_usage(me):
    for path, reason in [(me.work, "not a cgroup"), (me.work / "missing", "No such file")]:
        result = me.run("check", "--cgroup", path)
        assert result.returncode == 2
        assert f"cannot use --cgroup {path}" in result.stderr and reason in result.stderr
