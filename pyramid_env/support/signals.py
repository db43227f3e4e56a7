"""Signal handling. Python allows it in the main thread only: elsewhere these do nothing."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

_TERMINATION_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


class SignalInterrupt(KeyboardInterrupt):
    """A termination signal, whose number is `args[0]`. It unwinds the stack as Ctrl-C does."""


def get_exit_status(interrupt: KeyboardInterrupt) -> int:
    """The shell's exit status for a process ended by the signal that raised `interrupt`."""
    return 128 + (interrupt.args[0] if isinstance(interrupt, SignalInterrupt) else signal.SIGINT)


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise `SignalInterrupt` on SIGTERM and SIGHUP, whose default action skips all cleanup.

    A signal that is ignored (as under nohup) or has a handler is left as it is.
    """
    unhandled = [s for s in _TERMINATION_SIGNALS if signal.getsignal(s) == signal.SIG_DFL]
    with _install_handler(unhandled, _raise_interrupt):
        yield


@contextmanager
def defer_interrupts() -> Iterator[threading.Event]:
    """Set the yielded event on Ctrl-C or a termination signal, and raise when the block ends."""
    interrupted, received = threading.Event(), []

    def record_signal(signal_number: int, frame: object) -> None:
        received.append(signal_number)
        if len(received) == 1:  # handlers nest, and the event's lock is not reentrant
            interrupted.set()

    enabled = [s for s in _TERMINATION_SIGNALS if signal.getsignal(s) != signal.SIG_IGN]
    with _install_handler([signal.SIGINT, *enabled], record_signal):
        yield interrupted
    if received:
        _raise_interrupt(received[0])


@contextmanager
def block_ctrl_c() -> Iterator[None]:
    """Block SIGINT in any calling thread, and for good in the processes that it starts. POSIX."""
    with ExitStack() as cleanup:
        if hasattr(signal, "pthread_sigmask"):
            previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            cleanup.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous)
        yield


def ignore_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def terminate_main_thread() -> None:
    """Send SIGTERM from any thread, so that on POSIX it also ends a blocking call."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


def _raise_interrupt(signal_number: int, frame: object = None) -> None:
    raise KeyboardInterrupt if signal_number == signal.SIGINT else SignalInterrupt(signal_number)


@contextmanager
def _install_handler(
    signal_numbers: Iterable[int], handler: Callable[[int, object], None]
) -> Iterator[None]:
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in signal_numbers:
                cleanup.callback(signal.signal, number, signal.signal(number, handler))
        yield
