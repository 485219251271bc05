from types import SimpleNamespace

import pytest

from ebbline import HandsetAgent, HandsetState, PolicyError


def answering(answer):
    return HandsetAgent(SimpleNamespace(decide=answer if callable(answer) else lambda _: answer))


def ask(agent, sizes=5e7, deadlines=3600, **more):
    links = {"cellular_bps": 6e6, "wifi_bps": 2e7} | more
    return agent.decide(HandsetState(remaining_bytes=sizes, deadline_s=deadlines, **links))


@pytest.mark.parametrize("action", ["idle", "cellular", "wifi"])
def test_an_object_is_followed_where_that_is_safe(action):
    choice = ask(answering(action))
    assert (choice.action, choice.reason, choice.recheck_s) == (action, "policy", 5)


@pytest.mark.parametrize("action", ["idle", "cellular", "wifi"])
@pytest.mark.parametrize(("cellular_bps", "wifi_bps"), [(6e6, 0), (6e6, 1e5), (1e5, 6e6)])
def test_whatever_it_says_deadlines_are_kept(live, action, cellular_bps, wifi_bps):
    links = (lambda _: (cellular_bps, cellular_bps)), (lambda _: (wifi_bps, wifi_bps))
    assert live(answering(action), [5e7, 9e7], [300, 400], *links).late == 0


def test_and_the_budget_and_the_links():
    assert ask(answering("cellular"), cellular_budget_bytes=0).action == "wifi"
    assert ask(answering("wifi"), wifi_bps=0).action == "idle"


def test_it_may_name_the_transfer_while_the_first_due_can_wait():
    agent = answering(SimpleNamespace(action="wifi", transfer=1))
    assert [ask(agent, [5e7, 5e7], [due_s, 900]).transfer for due_s in (600, 30)] == [1, 0]


def clears(state):
    state.sizes_bytes.clear()


@pytest.mark.parametrize(
    "answer", [lambda _: 1 / 0, clears, "lte", 1, SimpleNamespace(action="wifi", transfer=7)]
)
def test_the_bundled_table_answers_for_one_that_fails(answer, caplog):
    agent = answering(answer)
    assert {(choice.action, choice.reason) for choice in (ask(agent), ask(agent))} == {("wifi", "fallback")}
    assert caplog.text.count("handset_policy_failed") == 1


def test_it_has_no_table_to_save(tmp_path):
    with pytest.raises(PolicyError, match="no table"):
        answering("idle").save(tmp_path / "a.msgpack")
