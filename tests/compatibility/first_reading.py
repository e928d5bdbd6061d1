"""Agents whose results the first release read less of. It made the goldens in `reading-1/`."""

import json

import replaykit

paid = []


@replaykit.tool
def pay(amount: float) -> str:
    paid.append(amount)
    return "Receipt R-7731."


@replaykit.agent
def events(message: str):
    yield f"data: {json.dumps({'type': 'tool', 'content': pay(49.9)})}\n\n"
    yield f"data: {json.dumps({'type': 'ai', 'content': 'It is paid.'})}\n\n"


@replaykit.agent
async def response(message: str):
    from fastapi.responses import StreamingResponse

    async def body():
        yield pay(49.9)

    return StreamingResponse(body())


@replaykit.agent
def composed(message: str):
    from langchain_core.runnables import RunnableLambda
    from langchain_core.tools import tool

    @tool
    def refund(order_id: str) -> str:
        """Refund an order."""
        return "Refunded 49.9."

    return replaykit.wrap(RunnableLambda(str.strip) | refund).invoke(message)
