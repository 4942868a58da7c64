"""Dask clusters, and the rule for any cluster: private data crosses no open network unasked."""

import ipaddress
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from netgame.errors import InputError, NetgameError
from netgame.options import spelled

TRUST_VARIABLE = "NETGAME_TRUSTED_NETWORK"
_WAIT_SECONDS = 30  # for a scheduler to answer, or for a lost worker to be replaced
_LOOK_EVERY = 5  # seconds
_ALL_WORKERS = 10**9
Made = TypeVar("Made")


def is_loopback(host: str) -> bool:
    """Whether this address never leaves the machine. No name is looked up."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    """A connection to the scheduler at this address. Any TLS settings are Dask's own."""
    try:
        from distributed import Client, Security
    except ImportError:
        raise InputError('--dask needs Dask. Install it: pip install "netgame[dask]"') from None
    _require_private(address, "scheduler")
    try:
        # Dask finds this out too, but then takes a minute to close.
        if (
            address.startswith("tls:")
            and not Security().get_connection_args("client")["ssl_context"]
        ):
            raise ValueError("no certificate is configured")
        client = Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check the address and, for "
            "tls://, the certificates in Dask's configuration."
        ) from None
    its_log = logging.getLogger("distributed.client")
    its_log.disabled = True  # or a lost scheduler's tracebacks would bury netgame's own message
    try:
        with client:
            yield client
    finally:
        its_log.disabled = False


def as_executor(given: Any) -> Executor | None:
    """An executor as it is, or one that sends tasks to a Dask client's cluster."""
    client = getattr(given, "_client", given)  # of what `Client.get_executor` returns
    if hasattr(client, "scheduler_info"):
        return _OnDask(client)
    if given is not None and not isinstance(given, Executor):
        raise InputError(
            f"executor is {given!r}. Give a Dask Client, or an executor of concurrent.futures."
        )
    return given


class _OnDask(Executor):
    """Dask computes a task again if its worker is lost. Workers keep no part after their task."""

    def __init__(self, client: Any) -> None:
        cluster = client.scheduler_info(n_workers=_ALL_WORKERS)
        for address in (client.scheduler.address, cluster["address"]):
            _require_private(address, "scheduler")
        for address in cluster["workers"]:
            _require_private(address, "worker")
        if not cluster["workers"]:
            raise InputError(
                f"The Dask cluster at {cluster['address']} has no workers. Start one, with netgame "
                "installed, and try again."
            )
        self.client, self._executor = client, client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        import dask

        # A part is large, and travels with its task on purpose: so a lost worker loses no data.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            future: Future[Any] = self._executor.submit(function, *arguments, **named)
        return future


def awaited(future: Future[Made], executor: Executor) -> Made:
    """A task's result. Dask by itself would wait for ever once all workers are lost."""
    while isinstance(executor, _OnDask) and not wait([future], _LOOK_EVERY).done:
        executor.client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    return future.result()


@contextmanager
def failures_explained() -> Iterator[None]:
    """Around the wait for a worker's result: a lost cluster is an error with a cause and a fix."""
    try:
        yield
    except (NetgameError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise NetgameError(
            f"A worker could not finish its part ({cause}). Nothing was charged. Check that the "
            "scheduler and the workers are running, with the same netgame and enough memory."
        ) from error


def _require_private(address: str, whose: str) -> None:
    from distributed.comm.addressing import get_address_host, parse_address

    try:
        scheme = parse_address(address)[0]
        is_safe = scheme in ("tls", "inproc") or is_loopback(get_address_host(address))
    except ValueError:
        raise InputError(
            f"{address!r} is no Dask address. Give one such as tcp://127.0.0.1:8786."
        ) from None
    if not is_safe and os.environ.get(TRUST_VARIABLE) != "1":
        local = spelled("dask scheduler --host 127.0.0.1", 'LocalCluster(host="127.0.0.1")')
        raise InputError(
            f"The Dask {whose} at {address} would get private records over the network, "
            "unencrypted and open to anyone who can connect. Use a tls:// cluster or, on one "
            f"machine, {local}. If only people who may see the data can reach that network, set "
            f"{TRUST_VARIABLE}=1."
        )
