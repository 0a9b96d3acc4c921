// A question and an answer as they are shown. `actions` has what their buttons do.
import {copyButton, element, fitHeight, icon, iconButton, onEnter, textButton} from "./dom.js";
import {Prose} from "./prose.js";
import {t} from "./strings.js";
import {canShorten} from "./turn.js";

export function fileChip({name, text, encoding}, onRemove) {
  const size = element("small", {}, t("fileSize", text.length, encoding));
  const summary = element("summary", {}, icon("file"), element("span", {}, name), size);
  if (onRemove) summary.append(iconButton("remove", onRemove, "close"));
  return element("details", {className: "file"}, summary, element("pre", {}, text));
}

export class QuestionView {
  node = element("article", {className: "user"});

  constructor(message, actions) {
    this.message = message;
    this.actions = actions;
    this.#read();
  }

  #read() {
    const {content, files = []} = this.message;
    const buttons = element("footer", {}, copyButton(() => content), iconButton("edit", () => this.#edit()));
    const bubble = element("p", {className: "question", dir: "auto", hidden: !content}, content);
    this.node.replaceChildren(...files.map(file => fileChip(file)), bubble, buttons);
  }

  #edit() {
    const files = new Set(this.message.files);
    const field = element("textarea", {value: this.message.content, rows: 1, oninput: () => fitHeight(field)});
    field.setAttribute("aria-label", t("edit"));
    const send = () => {
      if (field.value.trim() || files.size > 0) this.actions.edit(this.message, field.value, [...files]);
    };
    const chips = [...files].map(file => {
      const chip = fileChip(file, () => files.delete(file) && chip.remove());
      return chip;
    });
    const buttons = element("footer", {}, element("small", {}, t("editHint")), textButton("cancel", () => this.#read()),
                            textButton("send", send));
    this.node.replaceChildren(...chips, element("div", {className: "editor"}, field, buttons));
    onEnter(field, send);
    fitHeight(field);
    field.focus();
  }
}

function describeTurn({progress, pieces, rate}) {
  if (pieces > 0) return rate ? t("liveRate", Math.round(rate)) : t("writing");
  if (!progress) return t("waiting");
  const {processed, total, cache, time_ms} = progress;
  return t("reading", processed, total, Math.round(1000 * (processed - cache) / Math.max(time_ms, 1)));
}

function describeEnd({status, stats}) {
  if (status === "stopped" || status === "unfinished") return t(status);
  if (!stats?.tokens) return "";
  const figures = t("stats", Number(stats.rate).toFixed(1), stats.tokens, Math.round(stats.first_token_ms));
  return status === "length" ? `${t("length")} · ${figures}` : figures;
}

export class AnswerView {
  #label = element("span");
  #glimpse = element("small");  // of the reasoning, while that is folded
  #reasoning = new Prose();
  #fold = element("details", {className: "reasoning", ontoggle: () => this.#showReasoning()},
                  element("summary", {}, icon("chevron"), this.#label, this.#glimpse), this.#reasoning.node);
  #body = new Prose();
  #problem = element("div", {className: "problem"});
  #buttons = element("span", {className: "buttons"});
  #bar = element("progress");
  #note = element("small", {className: "note"});
  node = element("article", {className: "assistant"}, this.#fold, this.#body.node, this.#problem,
                 element("footer", {}, this.#buttons, this.#bar, this.#note));

  constructor(message, actions) {
    this.message = message;
    this.actions = actions;
    this.#body.node.classList.add("answer");
  }

  // `turn` is the one that is writing this answer, if any is.
  show(chat, turn) {
    const {content, reasoning} = this.message;
    const isThinking = turn && !content;
    this.node.setAttribute("aria-busy", Boolean(turn));
    this.#fold.hidden = !reasoning;
    this.#label.textContent = t(isThinking ? "thinking" : "reasoning");
    this.#glimpse.textContent = isThinking ? reasoning.slice(-300).trimEnd().split("\n").at(-1) : "";
    this.#showReasoning();
    this.#body.show(content);
    this.#bar.hidden = !turn?.progress;
    if (turn?.progress) this.#bar.value = turn.progress.processed / turn.progress.total;
    this.#note.textContent = turn ? describeTurn(turn) : describeEnd(this.message);
    const isLast = chat.messages.at(-1) === this.message;
    this.#problem.replaceChildren(...turn ? [] : this.#explain(chat, isLast));
    this.#buttons.replaceChildren(...turn ? [] : this.#offer(isLast));
  }

  #showReasoning() {
    if (this.#fold.open) this.#reasoning.show(this.message.reasoning);
  }

  #explain(chat, isLast) {
    const {status, error} = this.message;
    const cause = error ? [element("p", {className: "error"}, String(error))] : [];
    if (status === "error" && isLast) return [...cause, textButton("retry", this.actions.resume)];
    if (status !== "full") return cause;
    const summary = element("p", {}, t(isLast && !canShorten(chat) ? "fullAlone" : "full"));
    return [summary, ...cause, ...isLast && canShorten(chat) ? [textButton("shorten", this.actions.shorten)] : []];
  }

  #offer(isLast) {
    const {content, status} = this.message;
    const isCut = content && ["length", "stopped", "unfinished"].includes(status);
    return [
      content && copyButton(() => content),
      isLast && iconButton("regenerate", this.actions.regenerate),
      isLast && isCut && textButton("continue", this.actions.resume),
    ].filter(Boolean);
  }
}
