"""Requests of the Responses and Messages APIs, for the server's seeds."""

from typing import Any


def agent_requests(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Each one's path and body."""
    function = {"type": "function", "name": "f", "description": "d", "parameters": {"type": "object"}, "strict": False}
    items = [
        {"role": "developer", "content": [{"type": "input_text", "text": text}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}]},
        {"type": "function_call", "call_id": "1", "namespace": "n", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "a"},
    ]
    tools = [function, {"type": "namespace", "name": "n", "tools": [function]}, {"type": "web_search"}]
    response = {"instructions": "a", "input": items, "tools": tools, "tool_choice": "auto", "include": ["a"]}
    response |= {"reasoning": {"effort": "low"}, "text": {"format": {"type": "text"}}, "max_output_tokens": 3}
    texts = [{"type": "text", "text": text}]
    call = [{"type": "thinking", "thinking": "a"}, {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}}]
    result = [{"type": "tool_result", "tool_use_id": "1", "content": texts}]
    message = {
        "system": texts,
        "messages": [{"role": "assistant", "content": call}, {"role": "user", "content": result}],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "max"},
        "context_management": {"edits": [{"type": "clear_thinking"}]},
        "stop_sequences": ["a"],
    }
    return [("/v1/messages/count_tokens", message)] + [
        (path, body | {"stream": streams})
        for path, body in [("/v1/responses", response), ("/v1/messages?beta=true", message)]
        for streams in (False, True)
    ]
