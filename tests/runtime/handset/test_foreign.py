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


@pytest.mark.parametrize("action", ["idle", "cellular", "wifi"])
def test_they_are_kept_too_where_the_budget_can_pay_for_only_a_part(live, action):
    def for_the_last(state):
        return SimpleNamespace(action=action, transfer=int(state.sizes_bytes[1] > 0))

    links = (lambda _: (8e6, 8e6)), (lambda _: (2e6, 2e6))
    life = live(answering(for_the_last), [3e8, 4e8], [900, 3000], *links, budget=2e8)
    assert (life.late, life.cellular_bytes <= 2e8) == (0, True)


def test_and_the_budget_and_the_links():
    assert ask(answering("cellular"), cellular_budget_bytes=0).action == "wifi"
    assert ask(answering("wifi"), wifi_bps=0).action == "idle"


def test_it_may_name_the_transfer_while_the_first_due_can_wait():
    agent = answering(SimpleNamespace(action="wifi", transfer=1))
    assert [ask(agent, [5e7, 5e7], [due_s, 900]).transfer for due_s in (600, 30)] == [1, 0]


def test_but_not_to_spend_what_the_first_due_needs_before_the_budget_renews():
    agent = answering(SimpleNamespace(action="cellular", transfer=1))
    cap = {"cellular_budget_bytes": 6e7, "budget_renews_s": 1000}
    assert ask(agent, [5e7, 5e7], [900, 9000], wifi_bps=0, **cap).transfer == 0


def test_nor_for_longer_than_the_first_due_can_wait():
    agent = answering(SimpleNamespace(action="wifi", transfer=1, recheck_s=60))
    choice = ask(agent, [590 * 2.5e6 * agent.policy.margins.share, 5e7], [600, 900])
    assert (choice.transfer, choice.recheck_s) == (1, pytest.approx(10))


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
