from attrs import evolve

import replaykit
from replaykit._run.model import Turn
from replaykit._run.traffic import ModelCall
from replaykit._views.terminal import ProgressLine
from replaykit.criteria._verdict import Check, Fault


def trial(model, *faults):
    call = ModelCall(model, input_tokens=1_000_000)
    run = replaykit.Run((Turn(model_calls=(call,)),))
    return replaykit.Trial(scenario="a", run=run, verdict=replaykit.Verdict((Check("", faults),)))


def test_the_line_has_what_is_done_failing_spent_and_left():
    tracker = ProgressLine()
    passed = trial("claude-haiku-4-5")
    tracker.add(passed)
    tracker.add(evolve(trial("claude-haiku-4-5", Fault("wrong")), number=2))
    spent = f"${2 * passed.cost:.2f}"
    assert tracker.line(8, 60) == f"[#####---------------] 2/8  1 failing, {spent}, 3 min left "


def test_tokens_stand_in_for_a_price_that_is_unknown():
    tracker = ProgressLine()
    tracker.add(trial("home-made"))
    assert tracker.line(2, 5).endswith("0 failing, 1,000,000 tokens, 5 s left ")
