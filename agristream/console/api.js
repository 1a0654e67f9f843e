// Requests to /v1. The key lasts as long as the tab, and travels only in a header.

import { t } from "./words.js";

export const session = { role: null };
export const isAdmin = () => session.role === "admin";

export async function request(method, path, params = {}, { body, signal } = {}) {
  const query = new URLSearchParams(
    Object.entries(params).flatMap(([name, values]) =>
      [values].flat().flatMap((value) => (value == null || value === "" ? [] : [[name, value]])),
    ),
  );
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("key")}` };
  const response = await fetch(`v1${path}?${query}`, { method, headers, body, signal }).catch(
    (error) => {
      throw signal?.aborted ? error : new Error(t("The API does not answer.", "API 无响应。"));
    },
  );
  if (response.ok) return response;
  const { errors } = await response.json().catch(() => ({}));
  const said = errors?.slice(0, 3).map((each) => each.message);
  const { status } = response;
  throw Object.assign(new Error(said?.join("; ") ?? `HTTP ${status}`), { status });
}

export const get = async (path, params, signal) =>
  (await request("GET", path, params, { signal })).json();
export const post = async (path, params, body, signal) =>
  (await request("POST", path, params, { body: JSON.stringify(body), signal })).json();

/** Returns once a worker has stored the event. */
export async function send(event) {
  if (!(await post("/events", { wait: true }, event)).applied) {
    throw new Error(
      t(
        "Kafka has the event, but no worker has applied it yet. There is no need to send it again.",
        "Kafka 已收到该事件，但尚未被处理，无需重复发送。",
      ),
    );
  }
}
