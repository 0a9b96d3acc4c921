// All that the page says, in English and in Chinese. {0} stands for the first value.
const STRINGS = {
  newChat: ["New chat", "新对话"],
  chats: ["Chats", "对话列表"],
  export: ["Export", "导出"],
  exportAll: ["Export all", "全部导出"],
  import: ["Import", "导入"],
  imported: ["Chats imported: {0}. Already here: {1}. Unreadable: {2}.", "已导入 {0} 个对话，{1} 个已存在，{2} 个无法读取。"],
  noExport: ["{0} is not a file that “Export all” wrote.", "{0} 不是“全部导出”生成的文件。"],
  delete: ["Delete", "删除"],
  confirmDelete: ["Delete “{0}”? This cannot be undone.", "删除“{0}”？删除后无法恢复。"],
  user: ["User", "用户"],
  assistant: ["Assistant", "助手"],

  greeting: ["Ask anything.", "有什么想问的？"],
  message: ["Message", "输入消息"],
  send: ["Send", "发送"],
  stop: ["Stop", "停止"],
  attach: ["Attach a text file", "添加文本文件"],
  remove: ["Remove", "移除"],
  toEnd: ["Go to the end", "回到底部"],
  copy: ["Copy", "复制"],
  copyRefused: ["The browser refused to copy. Select the text instead.", "浏览器不允许复制，请手动选择文本。"],
  edit: ["Edit", "编辑"],
  editHint: ["Sending replaces all that follows.", "发送后将替换此后的所有消息。"],
  cancel: ["Cancel", "取消"],
  close: ["Close", "关闭"],
  regenerate: ["Regenerate", "重新生成"],
  continue: ["Continue", "继续"],
  retry: ["Try again", "重试"],

  waiting: ["Waiting…", "等待中…"],
  reading: ["Reading {0} of {1} tokens · {2} tokens/s", "正在读取 {0} / {1} 个 token · {2} token/秒"],
  thinking: ["Thinking…", "思考中…"],
  reasoning: ["Reasoning", "思考过程"],
  writing: ["Writing…", "生成中…"],
  liveRate: ["about {0} tokens/s", "约 {0} token/秒"],
  stats: ["{0} tokens/s · {1} tokens · first in {2} ms", "{0} token/秒 · {1} 个 token · 首字 {2} 毫秒"],
  stopped: ["Stopped", "已停止"],
  unfinished: ["Unfinished", "未完成"],
  length: ["Cut off at the token limit", "已达到 token 上限"],
  full: ["The model's context is full.", "模型的上下文已满。"],
  fullAlone: ["This question and its answer fill the model's context. Shorten the question, or give the server a larger -c.",
              "仅这个问题及其回答就已占满模型的上下文。请缩短问题，或用更大的 -c 启动服务器。"],
  shorten: ["Leave out older messages and go on", "略去较早的消息并继续"],
  leftOut: ["The model no longer sees the messages above", "模型不再看到以上消息"],

  settings: ["Settings", "设置"],
  system: ["System message", "系统消息"],
  default: ["Default", "默认"],
  defaults: ["An empty field leaves the choice to the server.", "留空则使用服务器的默认值。"],
  temperature: ["Temperature", "温度"],
  repeatPenalty: ["Repetition penalty", "重复惩罚"],
  presencePenalty: ["Presence penalty", "存在惩罚"],
  maxTokens: ["Most tokens", "最大 token 数"],
  seed: ["Seed", "随机种子"],
  language: ["Language", "语言"],
  browserLanguage: ["The browser's", "跟随浏览器"],
  done: ["Done", "完成"],
  thinkingSwitch: ["Thinking", "思考"],
  thinkingDefault: ["Thinking: default", "思考：默认"],
  thinkingOn: ["Thinking: on", "思考：开"],
  thinkingOff: ["Thinking: off", "思考：关"],

  key: ["API key", "API 密钥"],
  needsKey: ["Enter this server's API key above.", "请在上方输入此服务器的 API 密钥。"],
  wrongKey: ["The server refused this API key.", "服务器拒绝了这个 API 密钥。"],
  notLoaded: ["not loaded", "未加载"],
  unreachable: ["The server cannot be reached ({0}). Is it still running?", "无法连接服务器（{0}）。它还在运行吗？"],
  connectionLost: ["The connection to the server was lost.", "与服务器的连接已中断。"],
  status: ["The server answered with status {0}.", "服务器返回了状态 {0}。"],
  noLibraries: ["Answers are plain text, since marked, DOMPurify, KaTeX and highlight.js are missing. Build the server " +
                  "with libjs-marked, node-dompurify, libjs-katex and libjs-highlight.js.",
                "缺少 marked、DOMPurify、KaTeX 和 highlight.js，回答将以纯文本显示。请安装 libjs-marked、" +
                  "node-dompurify、libjs-katex 和 libjs-highlight.js 后重新构建服务器。"],

  fileSize: ["{0} characters · {1}", "{0} 个字符 · {1}"],
  fileTooLarge: ["{0} is larger than the limit of {1} MiB.", "{0} 超过了 {1} MiB 的上限。"],
  fileUnreadable: ["{0} cannot be read: {1}", "无法读取 {0}：{1}"],
  fileNotText: ["{0} is not text in UTF-8, UTF-16 or GBK. Save it as UTF-8 text.",
                "{0} 不是 UTF-8、UTF-16 或 GBK 编码的文本。请将其另存为 UTF-8 文本。"],
  fileEmpty: ["{0} is empty.", "{0} 是空文件。"],

  storeFull: ["The browser's storage is full, so the latest changes last only as long as this tab. Export or delete chats.",
              "浏览器存储已满，最新的更改在关闭此标签页后将丢失。请导出或删除一些对话。"],
  storeBlocked: ["The browser blocks storage, so chats last only as long as this tab. Export those that you want to keep.",
                 "浏览器禁止了存储，对话在关闭此标签页后将丢失。请导出需要保留的对话。"],
  forked: ["Another tab changed this chat. Both versions are kept in the list.",
           "另一个标签页修改了此对话，两个版本都已保留在列表中。"],
  later: ["A later version of this page saved that chat. It is left as it is, and can be exported.",
          "该对话由更新版本的页面保存，已原样保留，可以导出。"],
  damaged: ["That chat is damaged. It is left as it is, and can be exported.", "该对话已损坏，已原样保留，可以导出。"],
  laterSettings: ["A later version of this page saved the settings, so changes last only as long as this tab.",
                  "设置由更新版本的页面保存，此处的更改仅在当前标签页有效。"],
};

let isChinese = navigator.language.startsWith("zh");

export function t(name, ...values) {
  return STRINGS[name][Number(isChinese)].replace(/\{(\d)\}/g, (_, index) => values[index].toLocaleString("en"));
}

// "en", "zh", or "" for the browser's. The markup names its strings in data attributes.
export function setLanguage(language) {
  isChinese = (language || navigator.language).startsWith("zh");
  document.documentElement.lang = isChinese ? "zh-Hans" : "en";
  const targets = {text: [], label: ["title", "aria-label"], hint: ["placeholder"], name: ["aria-label"]};
  for (const [kind, attributes] of Object.entries(targets)) {
    for (const node of document.querySelectorAll(`[data-${kind}]`)) {
      if (kind === "text") node.textContent = t(node.dataset.text);
      for (const attribute of attributes) node.setAttribute(attribute, t(node.dataset[kind]));
    }
  }
}
