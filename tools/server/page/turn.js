// One request for a chat's last answer, from its prompt to its end.
import {withFiles} from "./files.js";
import {fetchHealth, streamChat} from "./server.js";
import {requestParameters, systemMessage} from "./settings.js";

export const newAnswer = () => ({role: "assistant", content: "", reasoning: ""});

// A question that got no answer is left out. If the last answer has begun, the server continues it.
function promptOf({system, messages, start}) {
  const prompt = system ? [{role: "system", content: system}] : [];
  for (let index = start; index < messages.length; index += 2) {
    const {content} = messages[index + 1];
    if (content || index + 2 === messages.length) prompt.push({role: "user", content: withFiles(messages[index])});
    if (content) prompt.push({role: "assistant", content});
  }
  return prompt;
}

export const canShorten = chat => chat.start + 2 < chat.messages.length;

// Leaves the older half of the text out of later prompts. Less would soon cost another prefill of all the rest.
export function shorten(chat) {
  const sizeAt = index => withFiles(chat.messages[index]).length + chat.messages[index + 1].content.length;
  let excess = 0;
  for (let index = chat.start; index < chat.messages.length; index += 2) excess += sizeAt(index) / 2;
  for (; excess > 0 && canShorten(chat); chat.start += 2) excess -= sizeAt(chat.start);
}

export class Turn {
  progress = null;  // the server's `prompt_progress`, until there is text
  pieces = 0;
  #firstPiece = 0;
  #replaced;
  #controller = new AbortController();

  // `replaced` is an earlier answer, which is kept until this one has begun.
  constructor(chat, replaced) {
    this.chat = chat;
    this.answer = chat.messages.at(-1);
    this.#replaced = replaced;
  }

  get mayTakeBack() { return Boolean(this.#replaced?.content) && this.pieces === 0; }

  takeBack() { this.chat.messages.splice(-1, 1, this.#replaced); }

  stop() { this.#controller.abort(); }

  // A piece is nearly always one token. The server's own figure comes at the end.
  get rate() {
    const seconds = (performance.now() - this.#firstPiece) / 1000;
    return this.pieces > 1 && seconds > 0.5 ? (this.pieces - 1) / seconds : null;
  }

  // Until it ends, the answer's status is the one that a reload should find.
  async run(onChange) {
    const {chat, answer} = this;
    Object.assign(answer, {status: "unfinished", error: undefined, stats: undefined});
    if (!answer.content) answer.reasoning = "";
    chat.system = systemMessage();
    onChange();
    try {
      const parameters = {messages: promptOf(chat), ...requestParameters()};
      for await (const chunk of streamChat(chat.id, parameters, this.#controller.signal)) {
        this.#add(chunk);
        onChange();
      }
      if (answer.status === "length" && await this.#fillsContext()) answer.status = "full";
    } catch (error) {
      const status = error.code === "context_length_exceeded" ? "full" : "error";
      Object.assign(answer, this.#controller.signal.aborted ? {status: "stopped"} : {status, error: error.message});
    }
  }

  #add({choices: [choice], prompt_progress, timings, usage}) {
    const {answer} = this;
    const {content, reasoning_content} = choice?.delta ?? {};
    answer.content += content ?? "";
    answer.reasoning += reasoning_content ?? "";
    if (prompt_progress) this.progress = prompt_progress;
    if (content || reasoning_content) {
      if (this.pieces++ === 0) this.#firstPiece = performance.now();
      this.progress = null;
    }
    if (choice?.finish_reason) answer.status = choice.finish_reason === "length" ? "length" : "done";
    if (timings) answer.stats = {rate: timings.decode_tokens_per_s, first_token_ms: timings.first_token_ms};
    if (usage) Object.assign(answer.stats, {tokens: usage.completion_tokens, total_tokens: usage.total_tokens});
  }

  async #fillsContext() {
    const health = await fetchHealth(this.chat.id).catch(() => null);
    return this.answer.stats.total_tokens >= health?.memory.context_tokens;
  }
}
