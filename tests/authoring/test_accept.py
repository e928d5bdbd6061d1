import pytest
from cli.shell import run as command
from cli.shell import run_json
from criteria.talk import call, doing

import replaykit

STEPS = {}


@replaykit.tool
def get_total(order: str):
    return {"total": 49.9, "carrier": "Blue Heron"}


@replaykit.tool
def refund(order: str, amount: float):
    return "ok"


@replaykit.tool
def issue_voucher(amount: float):
    return "ok"


@replaykit.tool
def send_mail(to: str):
    return "sent"


@replaykit.agent
def desk(message: str):
    for _ in range(STEPS.get("looks", 1)):
        get_total("A-1")
    if "voucher" in STEPS:
        issue_voucher(STEPS["voucher"])
    else:
        refund(STEPS.get("order", "A-1"), STEPS.get("amount", 49.9))
    send_mail(STEPS.get("to", "c@example.com"))
    return STEPS.get("reply", "I refunded $49.90.").format(1 / STEPS.get("divisor", 1))


def is_polite(run):
    return "!" not in run.output


def trial(mode="live", **steps):
    STEPS.clear()
    STEPS.update(steps)
    return replaykit.replay(mode=mode).trials[0]


@pytest.fixture
def file():
    STEPS.clear()
    with replaykit.record("refund") as recording:
        desk("Refund A-1.")
    return recording.scenario.path


def add(file, text):
    file.write_text(f"{file.read_text()}\n[[criteria]]\n{text}\n")


def test_the_last_fact_of_a_reply_is_dropped_only_after_confirmation(file):
    failed = trial(reply="That is done.")
    assert not failed.verdict.passed
    with pytest.raises(replaykit.UsageError, match="stops checking the facts"):
        replaykit.accept("refund", failed.run)
    assert "stops checking the facts" in command("accept refund", code=2).stderr
    assert not trial(reply="I refunded $499.").verdict.passed

    scenario = replaykit.accept("refund", failed.run, force=True)

    assert scenario.accepted == (failed.run,)
    assert trial(reply="That is done.").verdict.passed
    assert not trial(reply=" ").verdict.passed


@pytest.mark.parametrize(
    ("golden", "other", "asks"),
    [
        (["It is $49.90."], ["It is $45."], False),
        (["It is $49.90."], [""], True),
        (["Yes, it has."], ["No, it has not."], True),
        (["It is $49.90.", "It is $12.50."], ["It is $49.90.", "Something went wrong."], True),
    ],
)
def test_accept_asks_whenever_some_reply_would_be_left_unchecked(golden, other, asks):
    replies = [*golden, *other]

    @replaykit.agent
    def quote(message: str):
        return replies.pop(0)

    with replaykit.record("quote"):
        for question in ["What does it cost?", "And the other?"][: len(golden)]:
            quote(question)

    done = replaykit.accept_all(replaykit.replay(agent=quote, mode="dry"))
    assert list(done.refused if asks else done.accepted) == ["quote"]


def test_an_amount_that_differs_becomes_a_choice_after_confirmation(file):
    before, failed = file.read_text(), trial(amount=45.0)
    with pytest.raises(replaykit.UsageError, match="force"):
        replaykit.accept("refund", failed)
    assert file.read_text() == before

    replaykit.accept("refund", failed, force=True)

    assert "args.amount = { one_of = [49.9, 45.0] }" in file.read_text()
    for mode in ("live", "dry"):
        assert [trial(mode, amount=a).verdict.passed for a in (49.9, 45, 44)] == [True, True, False]


def test_a_recipient_that_differs_becomes_a_choice(file):
    replaykit.accept("refund", trial(to="d@example.com"), force=True)
    assert [trial(to=f"{name}@example.com").verdict.passed for name in "cde"] == [True, True, False]


def test_two_values_that_differ_together_are_not_mixed(file):
    replaykit.accept("refund", trial(order="A-2", amount=15.0), force=True)
    assert trial(order="A-2", amount=15.0).verdict.passed
    assert not trial(order="A-2", amount=49.9).verdict.passed


def test_another_route_becomes_an_alternative_and_both_stay_checked(file):
    replaykit.accept("refund", trial(voucher=55.0), force=True)

    for mode in ("live", "dry"):
        assert trial(mode).verdict.passed
        assert trial(mode, voucher=55.0).verdict.passed
        for wrong in [{"voucher": 550.0}, {"amount": 499.0}, {"voucher": 55.0, "to": "x@y.zz"}]:
            assert trial(mode, **wrong).verdict.status == "fail"

    replaykit.accept("refund", trial(voucher=60.0), force=True)
    assert "amount = { one_of = [55.0, 60.0] }" in file.read_text()


def test_another_dry_path_needs_no_confirmation(file):
    replaykit.accept("refund", trial("dry", looks=2))
    assert [trial("dry", looks=n).verdict.passed for n in (0, 1, 2, 3)] == [
        False,
        True,
        True,
        False,
    ]


def test_the_users_criteria_comments_and_deletions_stay(file):
    text = file.read_text().replace('tool = "refund"\n', 'tool = "refund"  # The money!\n', 1)
    sections = [each for each in text.split("\n\n") if 'kind = "no_other_writes"' not in each]
    file.write_text("\n\n".join(sections))
    own = '# Never grovel.\nkind = "output"\navoids  =  ["sorry"]'
    add(file, own)

    scenario = replaykit.accept("refund", trial(voucher=55.0), force=True)

    assert own in file.read_text()
    assert "# The money!" in file.read_text()
    assert "no_other_writes" not in file.read_text()
    assert sum(not each.generated for each in scenario.criteria) == 1


@pytest.mark.parametrize("given", [lambda trial: trial, lambda trial: trial.run])
@pytest.mark.parametrize(
    ("own", "steps", "reason"),
    [
        ('kind = "output"\navoids = "sorry"', {"reply": "So sorry."}, "a criterion of your own"),
        (f'kind = "python"\nfunction = "{__name__}:is_polite"', {"reply": "No!"}, "your own"),
        ('kind = "budget"', {"divisor": 0}, "raised"),
        ('kind = "budget"', {"mode": "dry", "voucher": 1.0}, "record --again"),
    ],
)
def test_a_run_that_is_not_ours_to_allow_changes_nothing(file, given, own, steps, reason):
    add(file, own)
    before = file.read_text()
    with pytest.raises(replaykit.UsageError, match=reason):
        replaykit.accept("refund", given(trial(**steps)), force=True)
    assert file.read_text() == before
    assert replaykit.load("refund").accepted == ()


def test_a_trial_that_errored_is_refused(file):
    add(file, 'kind = "budget"\ntokens = 5')
    trial(amount=45.0)
    assert "the trial errored" in command("accept refund --force", code=2).stderr


def test_the_command_shows_the_loosening_and_takes_the_last_failed_trial(file):
    assert "has not been replayed" in command("accept refund", code=2).stderr
    trial()
    assert "No trial of refund failed" in command("accept refund", code=2).stderr
    trial(amount=45.0)

    refused = command("accept refund", code=2)
    assert '+ Calls refund with order = "A-1", amount = 49.9 or 45.0' in refused.stdout
    assert "--force" in refused.stderr

    [added] = run_json("accept refund --force --trial 1")["added"]
    assert added["args"]["amount"] == {"one_of": [49.9, 45.0]}
    command("replay")


def test_what_all_accepted_runs_say_is_kept_as_a_check():
    def saying(reply):
        return doing(call("find", {"Blue Heron": 4.8, "Old Mill": 4.1}), ask="Which?", reply=reply)

    golden, accepted = saying("Not the Old Mill, but the Blue Heron."), saying("The Blue Heron.")
    criteria = replaykit.generate_criteria(golden, accepted)
    assert not replaykit.evaluate(saying("The Old Mill."), criteria).passed
