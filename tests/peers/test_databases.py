"""PostgreSQL on loopback through unmodified clients, and libraries that plan by the quota."""

import os
import pwd
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from support import peers
from support.user import User, scratch_folder

PASSWORD = "s3cret-value"


@pytest.fixture(scope="module")
def postgres():
    """The port of a server that insists on TLS and a password, and its certificate."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not programs:
        pytest.skip("Debian's postgresql is not installed")
    uid = os.geteuid() or pwd.getpwnam("nobody").pw_uid  # it refuses root, and a uid with no name
    with scratch_folder() as folder, User(uid, folder) as owner:
        holder = owner.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        owner.write(owner.work / "password", PASSWORD)
        script = f"""
            {programs}/initdb --no-sync -D db -U ana --pwfile password
            echo 'hostssl all all 127.0.0.1/32 scram-sha-256' > db/pg_hba.conf
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                -subj /CN=localhost -keyout db/server.key -out db/server.crt
            exec {programs}/postgres -D db -h 127.0.0.1 -p {port} -k '' -l -F"""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        server = owner.spawn(["sh", "-ec", script], **quiet)
        log = [server.stderr.readline()]
        while "ready to accept" not in log[-1]:
            assert log[-1], log
            log.append(server.stderr.readline())
        owner.callback(server.send_signal, 2)  # does not wait for clients
        yield port, owner.work / "db/server.crt"


def test_psycopg_and_sql_reach_postgresql_by_name_with_its_certificate_checked(me, postgres):
    port, certificate = postgres
    shutil.copy(certificate, me.work / "root.crt")
    me.env["PGPASSWORD"] = PASSWORD
    rules = [f"--allow-tcp={host}:{port}" for host in ("localhost", "127.0.0.1")]
    quiet = "--env", "PLOOMBER_STATS_ENABLED=false"
    kernel = peers.jailed(me, "engine", *rules, *quiet, "--secret", "PGPASSWORD")
    url = f"ana@localhost:{port}/postgres?sslmode=verify-full&sslrootcert=root.crt"
    kernel.run(f"import psycopg; connection = psycopg.connect('postgresql://{url}')")
    rows = "len(connection.execute('select generate_series(1, 100000)').fetchall())"
    assert kernel.run(rows).value == "100000"

    assert kernel.run(f"%load_ext sql\n%sql postgresql+psycopg2://{url}").status == "ok"
    query = "r = %sql select ssl from pg_stat_ssl where pid = pg_backend_pid()\nr[0][0]"
    assert kernel.run(query).value == "True"
    assert f"localhost:{port} allowed" in kernel.log


def test_a_database_that_is_only_allowed_over_http_is_refused_with_the_option(me, postgres):
    port, _ = postgres
    kernel = peers.jailed(me, "engine", "--allow-host", f"127.0.0.1:{port}")
    for driver in "psycopg", "psycopg2":
        cell = kernel.run(f"import {driver}; {driver}.connect('host=127.0.0.1 port={port}')")
        assert f"--allow-tcp 127.0.0.1:{port}" in cell.error["traceback"][-1]


def test_duckdb_spills_where_it_would_be_killed_and_others_see_the_quota(user):
    kernel = peers.jailed(user, "engine", "--memory", "512M", "--cpus", "1")
    distinct = "select count(*) from (select distinct range, hash(range) from range(25000000))"
    assert kernel.run(f"import duckdb; duckdb.sql('{distinct}').fetchone()").value == "(25000000,)"
    threads = """duckdb.sql("select current_setting('threads')").fetchone()[0]"""
    others = "polars.thread_pool_size(), joblib.cpu_count(), psutil.cpu_count()"
    assert kernel.run(f"import joblib, polars, psutil; {threads}, {others}").value == "(1, 1, 1, 1)"

    greedy = f"duckdb.sql(\"set memory_limit = '8GB'\"); duckdb.sql('{distinct}').fetchone()"
    assert "memory limit of 512 MiB" in kernel.run(greedy).error["evalue"]


def test_r_counts_the_sessions_processors(me):
    if os.cpu_count() < 2:
        pytest.skip("one CPU leaves nothing to size down")
    assert peers.jailed(me, "ir", "--cpus", "1").run("cat(parallel::detectCores())").stdout == "1"
