// The settings, whose fields are their state. An empty one leaves the choice to the server.
import {byId} from "./dom.js";
import {loadSettings, saveSettings} from "./store.js";
import {setLanguage} from "./strings.js";

const form = byId("settings-form");
const fields = [...form.elements].filter(field => field.name);

export const systemMessage = () => form.elements.system.value.trim();

// A number's field is named as its parameter.
export function requestParameters() {
  const numbers = fields.filter(field => field.type === "number" && field.value !== "");
  const parameters = Object.fromEntries(numbers.map(field => [field.name, field.valueAsNumber]));
  const thinking = form.elements.thinking.value;
  return thinking ? {...parameters, enable_thinking: thinking === "on"} : parameters;
}

export function showSettings() {
  const stored = loadSettings();
  for (const field of fields) field.value = stored[field.name] ?? "";
  setLanguage(form.elements.language.value);
}

export function startSettings(onLanguage) {
  showSettings();
  for (const field of fields) {
    field.addEventListener("input", () => {
      const valid = fields.filter(one => one.validity.valid);
      saveSettings(Object.fromEntries(valid.map(one => [one.name, one.value])));
      if (field.name !== "language") return;
      setLanguage(field.value);
      onLanguage();
    });
  }
  byId("open-settings").onclick = () => byId("settings").showModal();
  byId("close-settings").onclick = () => form.reportValidity() && byId("settings").close();
}
