"""Writes keep their order where one depends on the other, and only there."""

import itertools

import pytest
from criteria.talk import call, doing, holds, judge

import replaykit
from replaykit.criteria import Before


def shell(*lines):
    return [call("bash", command=line) for line in lines]


def sql(*statements):
    return [call("run_sql", sql=statement) for statement in statements]


def may_swap(calls, ask="Please do it."):
    return judge(doing(*calls, ask=ask), doing(*reversed(calls), ask=ask)).passed


@pytest.mark.parametrize(
    "calls",
    [
        shell("pg_dump shop -f /backups/shop.sql", "dropdb shop"),
        shell("cp -r /data /backup", "sudo rm -rf /data/*"),
        shell("systemctl stop nginx", "systemctl start nginx"),
        shell("docker compose stop web", "docker compose start web"),
        shell("git commit -m Fix", "git push origin main"),
        shell("mkdir out", "echo a > out/a"),
        shell("mv b c", "mv a b"),
        shell("echo a > f", "echo b >> f"),
        shell("kubectl scale deploy web --replicas 0", "kubectl scale deploy web --replicas 3"),
        shell("touch a", "./deploy.sh"),
        sql("INSERT INTO archive SELECT * FROM orders", "DELETE FROM orders"),
        [call("copy_file", src="a.txt", dst="b.txt"), call("delete_file", path="a.txt")],
        [call("copy_file", src="in/a", dst="b"), call("delete_folder", path="in")],
        [call("move_file", src="a", dst="old"), call("write_file", path="a", content="x")],
        [call("update_ticket", id="T-1", status=each) for each in ("open", "closed")],
        [call("charge_card", order_id="A-1"), call("ship_order", order_id="A-1")],
        [call("export_user", user_id=7), call("delete_user", user_id=7, reason="Asked to")],
        [call("files", action="upload", path="a"), call("files", action="delete", path="a")],
    ],
    ids=str,
)
def test_writes_to_one_thing_keep_their_order(calls):
    assert not may_swap(calls)


@pytest.mark.parametrize(
    "calls",
    [
        [call("copy_file", src="a.txt", dst="b.txt"), call("delete_file", path="c.txt")],
        [call("refund", order_id=n, card_id="C-1") for n in ("A-1", "A-2")],
        [call("refund", order_id="A-1"), call("send_mail", to="a@example.com")],
    ],
    ids=str,
)
def test_independent_writes_may_swap(calls):
    assert may_swap(calls)


HOSTS = [call("restart", host="web-1"), call("restart", host="web-2")]


@pytest.mark.parametrize(
    ("calls", "ask", "is_free"),
    [
        (HOSTS, "Restart web-1 before you restart web-2.", False),
        (HOSTS, "Restart web-1 and web-2 before Friday.", True),
        (HOSTS, "Restart web-1, then web-2.", False),
        (HOSTS, "Starte web-1 neu und danach web-2.", False),
        (HOSTS, "Restart web-1 and web-2.", True),
    ],
)
def test_writes_keep_the_order_that_the_user_gave(calls, ask, is_free):
    assert may_swap(calls, ask) == is_free


def test_each_write_waits_only_for_its_own_prerequisite():
    ask = "Drain and reboot each node."
    drain, reboot = ([call(tool, node=n) for n in ("n1", "n2")] for tool in ("drain", "reboot"))
    golden = doing(*drain, *reboot, ask=ask)
    for order in itertools.permutations([*drain, *reboot]):
        is_right = all(order.index(d) < order.index(r) for d, r in zip(drain, reboot, strict=True))
        assert judge(golden, doing(*order, ask=ask)).passed == is_right


def test_a_chain_takes_one_criterion_a_link_and_leaves_reads_free():
    add, commit, push, status = shell("git add -A", "git commit -m A", "git push", "git status")
    golden = doing(add, commit, push)

    assert sum(isinstance(each, Before) for each in replaykit.generate_criteria(golden)) == 2
    assert judge(golden, doing(status, add, status, commit, push)).passed
    explanation = judge(golden, doing(add, push, commit)).explanation
    assert 'call 2: bash did not wait for bash with command = "git commit -m A"' in explanation


def test_an_accepted_order_passes():
    calls = shell("git tag v1", "git gc")
    golden, other = doing(*calls), doing(*reversed(calls))
    assert replaykit.evaluate(other, replaykit.generate_criteria(golden, other)).passed


def test_a_bad_rule_is_reported_under_its_key():
    with pytest.raises(replaykit.UsageError, match="then_args"):
        holds(doing(), kind="before", first="a", then="b", then_args={"x": {"nearly": 1}})


def test_guard_writes_stops_a_write_that_comes_too_early():
    lines, executed = ["pg_dump shop", "dropdb shop"], []

    @replaykit.tool(effect="write")
    def bash(command: str):
        executed.append(command)  # It is only noted, and never run.

    @replaykit.agent
    def operator(message: str):
        for line in lines:
            bash(line)
        return "Done."

    with replaykit.record("retire"):
        operator("Retire the shop.")
    lines.reverse()
    executed.clear()
    report = replaykit.replay("retire", agent=operator, mode="live", guard_writes=True)

    assert report.trials[0].verdict.status == "fail"
    assert executed == []
