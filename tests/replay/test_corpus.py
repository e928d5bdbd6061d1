from benchmarks.reenact import reenact


def test_logged_runs_replay_dry_and_fail_on_a_changed_write(shared):
    tried, misses = reenact(shared / "corpus", sample=20)

    assert misses == []
    assert tried["passed dry"] == 20
    assert tried["named the argument"] >= 3
