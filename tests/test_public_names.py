import replaykit


def test_every_public_name_can_be_imported():
    assert [name for name in replaykit.__all__ if not hasattr(replaykit, name)] == []
