"""Joining several processes, on one machine or many, into one mesh."""

import os
import socket
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.extend.backend import register_backend_factory

from netgame.device.workers import TRUST_VARIABLE, is_loopback
from netgame.errors import InputError, NetgameError, require_choice, require_count
from netgame.options import spelled

SCHEDULERS = ("slurm", "ompi")
_WAIT_SECONDS = 300


def join_cluster(
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
    *,
    scheduler: str | None = None,
    local_device_ids: Sequence[int] | None = None,
    trusted_network: bool = False,
) -> None:
    """Make `device="mesh"` span several processes. Call it first, once, in each of them.

    Args:
        coordinator: Process 0's "host:port", and the only address on which it waits for the others.
            With a loopback address, the devices' own traffic stays on loopback too.
        processes: How many processes there are.
        process_id: This one's number, from 0.
        scheduler: "slurm" or "ompi", which then supplies the numbers. Only with it is the
            environment searched for a cluster.
        local_device_ids: This process's GPUs, where several processes share a machine.
        trusted_network: Says that only people who may see the data can reach the network. Any
            coordinator beyond loopback needs it, as JAX neither encrypts nor authenticates.

    Examples:
        The second of two processes. It waits for the first, so this is not run as a test.

        >>> ng.join_cluster("127.0.0.1:7654", 2, 1)  # doctest: +SKIP
    """
    if scheduler is not None:
        require_choice("The scheduler", scheduler, SCHEDULERS)
    elif processes is None or process_id is None:
        both = spelled("NETGAME_PROCESSES and NETGAME_PROCESS_ID", "processes and process_id")
        raise InputError(
            f"A cluster needs the number of processes and this one's id. Give {both}, or name a "
            "scheduler."
        )
    if processes is not None and process_id is not None:
        require_count("The number of processes", processes)
        require_count("The process id", process_id, least=0)
        if process_id >= processes:
            raise InputError(f"The process id is {process_id}. Use 0 to {processes - 1}.")
    host, port = _address(coordinator)
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if not is_loopback(host) and trusted_network is not True:
        raise InputError(
            f"A cluster at {address} sends your data over the network, unencrypted and open to "
            "anyone who can connect. If only people who may see the data can reach that network, "
            "set NETGAME_TRUSTED_NETWORK=1, or give join_cluster trusted_network=True. On one "
            f"machine, use 127.0.0.1:{port}."
        )
    if process_id == 0:
        _require_free(host, port)
    if is_loopback(host):
        _keep_collectives_on(host)
    try:
        jax.distributed.initialize(
            address,
            processes,
            process_id,
            local_device_ids=local_device_ids,
            cluster_detection_method=scheduler or "deactivate",
            coordinator_bind_address=address,
            initialization_timeout=_WAIT_SECONDS,
        )
    except (RuntimeError, ValueError, KeyError) as error:
        raise InputError(
            f"Could not join the cluster at {address}: {error}. Join once, before any other use "
            "of JAX, and name a scheduler only inside one of its jobs."
        ) from None


def join_from_environment() -> None:
    """Join the cluster that the NETGAME_* variables describe, if any is set."""
    names = ("COORDINATOR", "PROCESSES", "PROCESS_ID", "SCHEDULER")
    given = [os.environ.get(f"NETGAME_{name}") or None for name in names]
    if not any(given):
        return
    try:
        processes, process_id = (None if text is None else int(text) for text in given[1:3])
    except ValueError:
        raise InputError(
            f"NETGAME_PROCESSES is {given[1]!r} and NETGAME_PROCESS_ID is {given[2]!r}. "
            "Set them to whole numbers, such as 2 and 0."
        ) from None
    own = os.environ.get("NETGAME_LOCAL_DEVICE_IDS", "").replace(",", " ").split()
    if not all(map(str.isdecimal, own)):
        raise InputError("Set NETGAME_LOCAL_DEVICE_IDS to this process's GPUs, such as 0 or 0,1.")
    ids = [int(one) for one in own] or None
    join_cluster(
        given[0],
        processes,
        process_id,
        scheduler=given[3],
        local_device_ids=ids,
        trusted_network=os.environ.get(TRUST_VARIABLE) == "1",
    )


def is_first_process() -> bool:
    """Whether this is the process that writes files: process 0, or the only one."""
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def require_same_work(*summary: float) -> None:
    """Refuse to go on unless every process gives the same numbers, up to rounding."""
    if jax.process_count() == 1:
        return
    everyone = multihost_utils.process_allgather(np.array(summary, np.float64))
    if not np.allclose(everyone, everyone[0], rtol=1e-9, atol=0, equal_nan=True):
        raise InputError(
            "The processes of the cluster were given different work. Give each the same files "
            "and settings, and keep any checkpoint where all of them can read it."
        )


def _address(coordinator: str | None) -> tuple[str, int]:
    host, _, port = str(coordinator).rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(
            f"The coordinator (NETGAME_COORDINATOR) is {coordinator!r}. Give process 0's host "
            "and a free port, such as 127.0.0.1:7531."
        )
    return "127.0.0.1" if host.lower() == "localhost" else host.strip("[]"), int(port)


def _require_free(host: str, port: int) -> None:
    """JAX crashes the interpreter when it cannot listen."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(
            f"Process 0 cannot listen on {host}:{port}: {error.strerror}. Give one of this "
            "machine's addresses and a free port."
        ) from None


def _keep_collectives_on(host: str) -> None:
    """Devices would talk on the machine's network address. For CPUs no public setting stops it."""
    os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")  # GPUs talk through NCCL
    try:
        from jax._src.distributed import global_state
        from jax._src.xla_bridge import make_cpu_client
        from jaxlib._jax import make_gloo_tcp_collectives  # type: ignore[import-not-found]
    except ImportError:
        raise NetgameError(
            f"JAX {jax.__version__} cannot keep a cluster on loopback. Install JAX 0.10, or use "
            "one process."
        ) from None

    def client() -> Any:
        if global_state.client is None:
            return make_cpu_client()
        return make_cpu_client(make_gloo_tcp_collectives(global_state.client, hostname=host))

    register_backend_factory("cpu", client, priority=0, fail_quietly=False)
