"""A record may gain fields without a new format: a reader passes over those it does not know."""

import io
import zlib

import msgpack
from attrs import evolve

from replaykit._run.model import Run, Turn
from replaykit._run.traffic import ModelCall
from replaykit._suite.recordings import pack_run, unpack_run

CALLS = (ModelCall("small"), ModelCall("large", given_cost=0.25), ModelCall("small"))
RUN = Run((Turn("Hi", model_calls=CALLS),))


def reopened(envelope):
    return unpack_run(msgpack.packb(envelope), "the run")


def test_a_later_field_comes_back_on_its_own_record():
    assert unpack_run(pack_run(RUN), "the run").model_calls == CALLS


def test_the_part_that_every_reader_of_the_format_knows_holds_no_later_field():
    envelope = msgpack.unpackb(pack_run(RUN))
    del envelope["later"]

    assert envelope["format"] == 2
    assert reopened(envelope).model_calls == tuple(evolve(c, given_cost=None) for c in CALLS)


def test_a_field_from_a_newer_version_is_passed_over():
    envelope = msgpack.unpackb(pack_run(RUN))
    texts, [[number, fields]] = msgpack.Unpacker(io.BytesIO(zlib.decompress(envelope["later"])))
    later = msgpack.packb(texts) + msgpack.packb([[number, fields | {"mood": "good"}]])

    assert reopened(envelope | {"later": zlib.compress(later)}) == RUN
