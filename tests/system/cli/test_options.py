"""The command line, the configuration file and `install`."""

import json
import subprocess

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from support import notebook
from support.kernel import Client, Kernel
from support.packages import make_venv
from support.user import CHECKOUT, PROGRAM, PYTHON


def refusal(user, *arguments, **options):
    process = user.run(*arguments, **options)
    assert process.returncode == 2, process.stderr
    return process.stderr


def configure(user, config):
    path = user.mkdir(user.home / ".config/kernelhost") / "config.json"
    return user.write(path, config if isinstance(config, (str, bytes)) else json.dumps(config))


def installed(user, *options, name="kernelhost"):
    process = user.run("install", "--name", name, *options)
    assert process.returncode == 0, process.stderr
    return json.loads((user.home / f".local/share/jupyter/kernels/{name}/kernel.json").read_text())


def commands(user):
    listing = user.run("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines() if line[2] != " "]


def test_every_command_has_help(me):
    assert {"install", "kernel", "run", "verify"} <= set(commands(me))
    for command in commands(me):
        process = me.run(command, "--help")
        assert process.returncode == 0
        assert process.stdout.startswith(f"Usage: kernelhost {command}")
    assert me.run("--version").stdout.startswith("kernelhost ")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("instal", 'the nearest is "install"'),
        ("install --memroy 1G", "the nearest is --memory"),
        ("install --mem 1G", "the nearest is --memory"),
        ("install --allow_hosts a.invalid", "the nearest is --allow-host"),
        ("install --memory", "--memory must be followed by SIZE"),
        ("install --env --memory=1G", "--env must be followed by"),
        ("install --memory lots", '--memory: "lots" is not a size'),
        ("install --memory 512", "give a unit"),
        ("install --timeout 0", 'write "none"'),
        ("install --pids -1", "not a whole number"),
        ("install --cpus nan", "not a number of CPUs"),
        ("install --dataset sales", "NAME=PATH"),
        ("install --dataset ../up=/usr", "cannot name a dataset"),
        ("install --dataset sales=absent", "/work/absent does not exist"),
        ("install --secret KEY=value", "give only the name"),
        ("install --allow-host https://a.invalid/", "is not a host"),
        ("install --python python3 --kernel python3", "give one of them"),
        ("install --python /absent/python", "cannot run /absent/python"),
        ("install --kernel absent", 'no kernelspec is named "absent"'),
        ("install --profile absent", "no configuration file"),
        ("install --name ../up", "cannot name a kernelspec"),
        ("install stray", 'unexpected argument "stray"'),
        ("install --allow-tcp db.invalid", "one host and its port"),
        ("install --allow-tcp *.invalid:5432", "one host and its port"),
        ("serve --tenant-folder /srv/all", "every tenant would share"),
        ("serve --hibernate maybe", "nor on or off"),
        ("serve --prepare .", "is not a file"),
        ("serve --tenant-folder /srv/{user}", "only {tenant} and {profile}"),
        ("verify", "verify needs RECEIPT"),
    ],
)
def test_a_slip_on_the_command_line_is_explained_and_changes_nothing(me, arguments, message):
    assert message in refusal(me, *arguments.split())
    assert not list(me.home.iterdir())


@pytest.mark.parametrize(
    "config, message",
    [
        ({"profiles": {"unused": {"memroy": "1G"}}}, '"memroy"; the nearest is "memory"'),
        ({"profiles": {"a": {"max_output": "1M"}}}, 'the nearest is "max-output"'),
        ({"profile": {}}, 'the nearest is "profiles"'),
        ({"memory": "1G"}, "belongs in a profile"),
        ({"version": 2}, 'only "version": 1'),
        ({"default": "smal", "profiles": {"small": {}}}, 'the nearest is "small"'),
        ({"profiles": {"a": {"memory": None}}}, "null is not a value"),
        ({"profiles": {"a": {"memory": ["1G"]}}}, "expected one value"),
        ({"profiles": {"default": {"rescue": "yes"}}}, "neither true nor false"),
        ('{"profiles": {"a": {"pids": 9, "pids": "none"}}}', "duplicate object key"),
        ('{\n "profiles": {},\n}', "line 3"),
        ('{"profiles": {} // none yet\n}', "no comments"),
        ("", "not valid JSON"),
    ],
)
def test_a_slip_in_the_configuration_file_is_an_error_that_names_the_file(me, config, message):
    path = configure(me, config)
    text = refusal(me, "install")
    assert message in text
    assert str(path) in text


def test_flags_override_a_profile_whose_paths_are_relative_to_its_file(me):
    profile = {"dataset": {"a": "a.txt", "b": "a.txt"}, "env": {"X": 1, "Y": "2"}, "timeout": 0.01}
    text = json.dumps({"version": 1, "profiles": {"mine": profile}}, indent=1)
    path = configure(me, text.replace("\n", "\r\n").encode("utf-16"))
    me.write(path.parent / "a.txt", "from the file")
    me.write(me.work / "b.txt", "from a flag")
    flags = ["--dataset", "b=b.txt", "--env", "Y=3", "--env", "Z", "--timeout", "none"]
    kernel = Kernel(me, "--profile", "mine", *flags, env={"Z": "4", "OTHER": "5"})
    code = "import os, time; time.sleep(.1); [open(f'/data/{n}').read() for n in 'ab']"
    assert kernel.run(code).value == "['from the file', 'from a flag']"
    assert kernel.run("[os.getenv(n) for n in [*'XYZ', 'OTHER']]").value == "['1', '3', '4', None]"


def test_a_named_file_without_a_default_gives_its_first_profile_and_never_a_laxer_one(me):
    path = me.write(me.folder / "config", '{"profiles": {"strict": {"deny-import": "json"}}}')
    run = notebook.run(me, notebook.write(me, "import json"), "--config", path, status=1)
    assert run.shown == [["PolicyDenied"]]


def test_jupyter_starts_an_installed_kernelspec_from_any_folder(me):
    me.write(me.work / "a.txt", "content")
    spec = installed(me, "--dataset", "a=a.txt", "--display-name", "Jailed")
    assert spec["argv"][1:4] == ["kernel", "--python", PYTHON]
    assert spec["argv"][-2:] == ["-f", "{connection_file}"]
    assert spec["interrupt_mode"] == "message"
    assert spec["metadata"] == {"debugger": True, "supported_encryption": ["curve"]}

    specs = KernelSpecManager(kernel_dirs=[str(me.home / ".local/share/jupyter/kernels")])
    connection = me.folder / "connection.json"
    manager = KernelManager(
        kernel_name="kernelhost",
        kernel_spec_manager=specs,
        transport="ipc",
        connection_file=str(connection),
        ip=str(me.folder / "socket"),
    )
    manager.start_kernel(cwd=me.mkdir(me.folder / "elsewhere"), env=me.env)
    me.callback(manager.shutdown_kernel)
    client = Client(connection)
    me.callback(client.close)
    client.wait_for_ready()
    assert client.run("open('/data/a').read()").value == "'content'"


def test_install_says_what_the_kernel_will_see_and_leaves_auto_to_each_notebook(me):
    assert "the notebook's folder (--project" in me.run("install").stdout
    shared = me.mkdir(me.folder / "shared")
    options = ["--everyday", "--home", "none", "--mount", "../shared", "--allow-tcp", "db.test:1"]
    said = me.run("install", *options).stdout
    assert all(words in said for words in ["whole project", str(shared), "erased", "db.test:1"])
    recorded = ["--everyday", "--home", "none", "--mount", str(shared)]
    assert installed(me, *options)["argv"][4:9] == recorded


def test_python_names_the_environment_in_a_folder_rather_than_a_program_on_path(me):
    make_venv(me, me.work / "env")
    assert installed(me, "--python", "env")["argv"][3] == str(me.work / "env/bin/python3")


def test_a_kernel_starts_with_the_arguments_that_vs_code_and_nbclient_add(me):
    script = f'exec {me.program} kernel --f=\\""$2"\\" --debug --HistoryManager.hist_file=:memory:'
    assert Kernel(me, argv=["/bin/sh", "-c", script, "sh"]).run("1 + 1").value == "2"


def test_a_wrapped_kernel_lends_its_language_and_debugger_and_is_never_overwritten(me):
    folder = me.mkdir(me.home / ".local/share/jupyter/kernels/inner")
    inner = {"argv": ["sh", "{connection_file}"], "language": "sh", "metadata": {"debugger": True}}
    me.write(folder / "kernel.json", json.dumps(inner))
    spec = installed(me, "--kernel", "inner", "--secret", "NOT_SET_YET")
    assert (spec["language"], spec["metadata"]["debugger"]) == ("sh", True)
    assert spec["argv"][2:6] == ["--kernel", str(folder), "--secret", "NOT_SET_YET"]
    assert "holds another kernel" in refusal(me, "install", "--name", "inner")
    assert json.loads((folder / "kernel.json").read_text()) == inner
    assert "is itself a jail" in refusal(me, "install", "--kernel", "kernelhost")


def test_a_kernelspec_for_a_server_holds_no_local_option(me):
    remote = ["--server", "https://a.invalid", "--session", "mine", "--profile", "large"]
    assert installed(me, *remote)["argv"][1:-2] == ["kernel", *remote]
    assert "a server sets" in refusal(me, "install", *remote, "--memory", "1G")


def test_make_install_honours_prefix_and_destdir_and_the_program_stands_alone(me):
    stage = me.folder / "stage"
    variables = [f"BUILD={PROGRAM.parent}", f"DESTDIR={stage}", "PREFIX=/opt/k"]
    command = ["make", "-s", "-C", CHECKOUT, "--assume-old", PROGRAM, *variables]
    subprocess.run([*command, "install"], check=True, env=me.env)
    spec = json.loads((stage / "opt/k/share/jupyter/kernels/kernelhost/kernel.json").read_text())
    assert spec["argv"] == ["/opt/k/bin/kernelhost", "kernel", "-f", "{connection_file}"]
    me.program = stage / "opt/k/bin/kernelhost"
    assert notebook.run(me, notebook.write(me, "6 * 7")).shown == [["42"]]
    subprocess.run([*command, "uninstall"], check=True, env=me.env)
    assert not [path for path in stage.rglob("*") if path.is_file()]
