"""A PostgreSQL server of our own, on loopback, in a temporary folder."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def find_programs():
    """The folder of the server's programs, or None."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return next((path.parent for path in sorted(debian, reverse=True)), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    def __init__(self, folder, durable):
        self.folder = folder
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self._programs = find_programs()
        # The server refuses to run as root.
        self._user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        (folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(folder, **self._user)
        options = "--no-sync --auth=md5 --encoding=UTF8 --locale=C --username=admin"
        self._run("initdb", *options.split(), "--pwfile=password", "data")
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\n"
                "unix_socket_directories = ''\nmax_connections = 200\n"
                # What a killed server wrote survives without it; only a power cut needs it.
                f"fsync = {'on' if durable else 'off'}\n"
            )

    def url(self, schema=None, *, user="admin", database="postgres", port=None):
        base = f"postgresql://{user}:{self.password}@127.0.0.1:{port or self.port}/{database}"
        return f"{base}?schema={schema}" if schema else base

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log")

    def stop(self):
        """As a crash would: the next start has to recover."""
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate")

    def psql(self, script, url=None):
        return self._run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url or self.url(), input=script)

    def dump(self, schema):
        return self._run("pg_dump", f"--schema={schema}", self.url())

    def _run(self, program, *args, input=""):
        done = subprocess.run(
            [self._programs / program, *args],
            cwd=self.folder,
            env={"PGCLIENTENCODING": "UTF8"},
            input=input,
            capture_output=True,
            encoding="utf-8",
            **self._user,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@contextmanager
def pgbouncer(cluster, **settings):
    """A PgBouncer of our own in front of `cluster`. Yields its port."""
    port = free_port()
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    users, file = cluster.folder / "users.txt", cluster.folder / f"pgbouncer-{port}.ini"
    users.write_text(f'"admin" "{cluster.password}"\n')
    file.write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nauth_file = {users}\n"
        "log_connections = 0\nlog_disconnections = 0\n"
        + "".join(f"{name} = {value}\n" for name, value in settings.items())
    )
    command = [find_pgbouncer(), file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **cluster._user) as process:
        try:
            assert any("process up" in line for line in process.stderr)
            yield port
        finally:
            process.kill()


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def running(*, durable=False):
    with tempfile.TemporaryDirectory(prefix="pev-postgres-") as folder:
        cluster = Cluster(Path(folder), durable)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()
