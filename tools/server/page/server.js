// Requests to qwen-server. Paths are relative, since a proxy may serve the page under a prefix.
import {byId} from "./dom.js";
import {t} from "./strings.js";

const failure = (message, code) => Object.assign(new Error(message), {code});

async function request(path, chatId, options = {}) {
  // The id lets a proxy keep a conversation on the replica that has it cached.
  const headers = {"Content-Type": "application/json", "X-Conversation-Id": chatId};
  const key = byId("key").value.trim();
  const isKey = /^[!-~]+$/.test(key);  // fetch() throws on others, and no server has one
  if (isKey) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, {...options, headers}).catch(error => {
    throw failure(t("unreachable", error.message));
  });
  if (response.ok) return response;
  if (response.status === 401) {
    byId("key").hidden = false;
    byId("key").focus();
    throw failure(t(key ? "wrongKey" : "needsKey"));
  }
  const {error} = await response.json().catch(() => ({}));
  throw failure(error?.message ?? t("status", `${response.status} ${response.statusText}`.trim()), error?.code);
}

export const fetchHealth = async chatId => (await request("health", chatId)).json();
// Shows the field for the key, if one is needed.
export const checkKey = chatId => request("v1/models", chatId);

// The chunks of a chat completion.
export async function* streamChat(chatId, parameters, signal) {
  const streaming = {stream: true, stream_options: {include_usage: true}, return_progress: true};
  const body = JSON.stringify({...parameters, ...streaming});
  const response = await request("v1/chat/completions", chatId, {method: "POST", body, signal});
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ;) {
    const {value} = await reader.read().catch(() => ({}));
    if (value === undefined) throw failure(t("connectionLost"));
    const events = (unfinished + value).split("\n\n");
    unfinished = events.pop();
    for (const event of events.filter(one => one.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw failure(chunk.error.message, chunk.error.code);
      yield chunk;
    }
  }
}
