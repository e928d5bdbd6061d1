// An OpenAI Agents JS agent behind HTTP, which streams its replies.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Agent, MCPServerStreamableHttp, run, setTracingDisabled, user } from "@openai/agents";

setTracingDisabled(true);
const chats = new Map();

async function answer({ message, session }, response) {
  const shop = new MCPServerStreamableHttp({ name: "shop", url: process.env.REPLAYKIT_MCP_SHOP });
  await shop.connect();
  try {
    const agent = new Agent({ name: "support", model: "gpt-4.1-mini", mcpServers: [shop] });
    const input = [...(chats.get(session) ?? []), user(message)];
    const result = await run(agent, input, { stream: true });
    response.setHeader("content-type", "text/event-stream");
    for await (const reply of result.toTextStream()) {
      response.write(`data: ${JSON.stringify({ reply })}\n\n`);
    }
    await result.completed;
    chats.set(session, result.history);
  } finally {
    await shop.close();
  }
}

const server = createServer(async (request, response) => {
  try {
    await answer(await json(request), response);
    response.end();
  } catch (error) {
    response.statusCode = 500;
    response.end(String(error));
  }
});
server.listen(process.env.PORT, "127.0.0.1", () => console.log(server.address().port));
