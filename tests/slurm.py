"""A Slurm of one node, which runs from a folder of its own and listens on loopback alone."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from clusters import wait_for

SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
MaxArraySize={array_size}
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=1000
PartitionName=main Nodes=ALL Default=YES
"""


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def listening(ports):
    """The addresses, as the kernel spells them, on which those ports are open."""
    tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    places = [row[1].split(":") for row in rows if row[3] == "0A"]
    return [address for address, port in places if int(port, 16) in ports]


class Slurm:
    def __init__(self, folder):
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH"))}
        self.env["SLURM_CONF"] = str(folder / "slurm.conf")

    def __call__(self, *words):
        return subprocess.check_output(words, env=self.env, text=True, timeout=60)

    def queue(self):
        """The state and the id of each task, by the number of its shard."""
        rows = map(str.split, self("squeue", "-hr", "-o", "%k %K %t %F_%K").splitlines())
        return {int(first) + int(index): (state, task) for first, index, state, task in rows}

    def drain(self):
        self("scancel", "--partition=main")
        wait_for(lambda: not self.queue())


def why_none():
    if not all(map(program, ("munged", "slurmctld", "slurmd", "sbatch"))):
        return "Slurm is not installed"
    # The daemons listen on the address of the host's name.
    try:
        if ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            return None
    except OSError:
        pass
    return "this host's name does not stand for a loopback address"


@contextmanager
def one_node(cpus, array_size, log=None):
    host = socket.gethostname().split(".")[0]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        slurm, ports = Slurm(folder), free_ports(2)
        (folder / "slurm.conf").write_text(
            SETTINGS.format(
                host=host,
                ports=ports,
                user=getpass.getuser(),
                folder=folder,
                cpus=cpus,
                array_size=array_size,
            )
        )
        (folder / "key-file").touch(0o600)
        (folder / "key-file").write_bytes(os.urandom(128))

        def start(name, *args):
            process = subprocess.Popen(
                [program(name), *args], env=slurm.env, stdout=log, stderr=log
            )
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        files = [f"--{name}={folder}/{name}" for name in ("key-file", "pid-file", "seed-file")]
        munge = start("munged", "--foreground", f"--socket={folder}/munge", *files)
        wait_for((folder / "munge").exists, munge)
        controller = start("slurmctld", "-D", "-i")
        wait_for(lambda: listening(ports[:1]), controller)
        node = start("slurmd", "-D", "-N", host)
        wait_for(lambda: listening(ports[1:]), node)
        assert all(address.endswith("7F") and len(address) == 8 for address in listening(ports))
        stack.callback(slurm.drain)
        yield slurm
