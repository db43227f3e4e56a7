import signal

import pytest

from pyramid_env.support.signals import defer_interrupts, get_exit_status


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_deferred_signal_is_raised_when_the_block_ends(signal_number):
    handler, states = signal.getsignal(signal_number), []
    with pytest.raises(KeyboardInterrupt) as raised, defer_interrupts() as interrupted:
        for _ in range(2):
            states.append(interrupted.is_set())
            signal.raise_signal(signal_number)
    assert states == [False, True]
    assert get_exit_status(raised.value) == 128 + signal_number
    assert signal.getsignal(signal_number) == handler
