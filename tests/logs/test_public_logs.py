"""Real files from public repositories, which are kept beside the checkout."""

import pytest

import replaykit

SWE_AGENT = [("We're currently solving", "find_file open edit bash submit", "The script ran")]
SEARCH = [("Search the web for", "Web-Search", 'The search for "example"')]
TOKYO = [("What is the temperature", "get_temperature", "The temperature in Tokyo")]
# For each turn of a file's first conversation: how its message and its reply start, and its calls.
TURNS = {
    "adk-evalset.json": [
        ("Send an email", "send_email", "Email sent"),
        ("Can you tell me", "get_order_status", "Your order"),
        (
            "Cancel all",
            "get_order_ids_for_user get_order_status get_order_status cancel_order",
            "I have checked",
        ),
        ("What orders", "get_order_ids_for_user", "User user_b"),
    ],
    "adk-session.json": [("hi", "", "Hello!"), ("update data_one", "update_fc", "OK.")],
    "anthropic-document.json": [("What does this", "", "The text file says")],
    "anthropic-hosted-mcp.json": [
        ("Can you tell me", "", "**Pydantic AI**"),
        ("How about", "", "**Pydantic**"),
    ],
    "anthropic-parallel.json": [("Alice, Bob", "retrieve_entity_info " * 4, "Based on the")],
    "bedrock-converse.json": [("What is the largest", "get_user_country", "Based on your")],
    "claude-code-session.jsonl": [
        ("Hello Claude", "", "I'd be happy"),
        ("Great!", "Edit", "Perfect! I've"),
        ("Can you run", "Bash", "Perfect! As"),
    ],
    "finetune.jsonl": [("I fell off", "", "It's great")],
    "gemini-contents.json": [("What is the capital", "get_capital get_capital", "Paris")],
    "langchain-state.json": SEARCH,
    "langfuse-trace.json": SEARCH,
    "openai-chat-request-only.json": TOKYO,
    "openai-chat-tool-image.json": [("What food", "get_image", "The image shows")],
    "openai-chat.json": TOKYO,
    "openai-responses-generation.json": [("What's the weather", "get_weather", "The weather in")],
    "otel-genai-messages.json": [("What's the weather", "get_weather", "Current conditions")],
    "otlp-tempo.json": [("list all helm", "helm_list_releases", "There are two")],
    "swe-agent-history.json": SWE_AGENT,
    "swe-agent.traj": SWE_AGENT,
}
NOTES = {
    "adk-evalset.json": "no result of send_email",
    "anthropic-document.json": "a document that the user sent",
    "anthropic-hosted-mcp.json": "ask_question, which the provider ran",
    "claude-code-session.jsonl": "left out turn 4",
    "finetune.jsonl": "line 4, was left out",
    "openai-chat-tool-image.json": "an image that a tool returned",
}


@pytest.mark.parametrize("file", TURNS)
def test_a_log_is_read(shared, file):
    made = replaykit.import_file(shared / "logs" / file)
    scenario = replaykit.load(made.added[0])
    for turn, (message, calls, reply) in zip(scenario.golden.turns, TURNS[file], strict=True):
        assert turn.message.startswith(message)
        assert [call.name for call in turn.tool_calls] == calls.split()
        assert turn.output.startswith(reply)
    assert all(call.result is not None for call in scenario.golden.tool_calls)
    assert replaykit.evaluate(scenario.golden, scenario.criteria).passed
    assert len(made.added) == (3 if file == "finetune.jsonl" else 1)
    assert [NOTES[file] in note for note in made.notes] == ([True] if file in NOTES else [])


def test_promptfoos_table_is_read_and_its_configuration_is_refused(shared):
    made = replaykit.import_file(shared / "logs/promptfoo-tests.csv")
    patterns = [replaykit.load(name).criteria[0].matches for name in made.added]
    assert patterns == ["(?i)bonjour", "(?i)faim", "(?i)Ahoy", "(?i)grub"]
    with pytest.raises(replaykit.UsageError, match="replaykit reads JSON"):
        replaykit.import_file(shared / "logs/promptfooconfig.yaml")


@pytest.mark.parametrize(
    ("file", "conversations", "turns", "calls"),
    [
        ("adk-shop-session.json", 1, 11, 6),
        ("claude-code-clear.jsonl", 2, 1, 0),
        ("langfuse-vercel.json", 1, 1, 1),
        ("langsmith-runs.jsonl", 1, 1, 3),
        ("openinference-openai-agents.json", 1, 1, 1),
        ("openinference-smolagents.json", 1, 1, 1),
        ("otel-openai-agents.json", 1, 1, 2),
        ("otel-pydantic-ai.json", 1, 1, 1),
    ],
)
def test_no_turn_or_call_is_lost_or_doubled(shared, file, conversations, turns, calls):
    added = replaykit.import_file(shared / "logs-extra" / file).added
    golden = replaykit.load(added[0]).golden
    assert (len(added), len(golden.turns), len(golden.tool_calls)) == (conversations, turns, calls)


@pytest.mark.parametrize("file", ["deepeval-goldens.csv", "deepeval-goldens.json"])
def test_deepevals_goldens_are_read(shared, file):
    assert len(replaykit.import_file(shared / "logs-extra" / file).added) == 15


@pytest.mark.parametrize(
    "file",
    [
        "atif-openhands.json",
        "braintrust-span-tree.json",
        "codex-rollout.jsonl",
        "cursor-session.jsonl",
        "inspect-log.json",
    ],
)
def test_any_other_format_is_told_what_we_read(shared, file):
    with pytest.raises(replaykit.UsageError, match="replaykit reads JSON"):
        replaykit.import_file(shared / "logs-extra" / file)
