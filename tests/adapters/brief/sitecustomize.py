"""On a broker's PYTHONPATH, this cuts a suspension to a length that a test can wait for."""

from peergate.service import hearing

hearing._MUTES_S = (hearing.FIRST_MUTE_S, 8)
