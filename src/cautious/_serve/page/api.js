// Talking to the service. Addresses are relative, so that a proxy may put it under any path.

import { $, count, element } from "./dom.js";

export class ServiceError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function request(method, path, body, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), ...options })
    .catch(() => Promise.reject(new ServiceError("The service cannot be reached. Try again.", 0)));
  if (response.status === 401) dispatchEvent(new Event("locked"));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const problem = typeof detail === "string" ? detail : response.statusText;
  throw new ServiceError(`The service says: ${problem}.`, response.status);
}

export const requestJson = async (...parts) => (await request(...parts)).json();

// Run a task, and show what went wrong with it. Resolves to whether all went well.
export async function attempt(task) {
  try {
    await task();
    $("problem").hidden = true;
    return true;
  } catch (error) {
    $("problem").textContent = error.message;
    $("problem").hidden = error.status === 401;
    return false;
  }
}

// The page has classes as strings. Among classes that are integers, a new one is an integer too.
export function typedLabel(label, areIntegers) {
  if (Array.isArray(label)) return label.map((tag) => typedLabel(tag, areIntegers));
  return areIntegers && /^(0|-?[1-9]\d{0,14})$/.test(label) ? Number(label) : label;
}

export function showCounts({ n_learned, queue, pool, warnings }) {
  const notice = `Warning: ${warnings.join("; ")}. Labelling what is waiting here also helps.`;
  if ($("warnings").textContent !== notice) $("warnings").textContent = notice; // or a screen reader repeats it
  $("warnings").hidden = !warnings.length;
  const waiting = `${count(queue)} ${pool ? "uncertain" : "waiting"}`;
  $("counts").replaceChildren(element("span", {}, `${count(n_learned)} learned`), " ", element("span", {}, waiting));
}
