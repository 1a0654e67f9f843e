// The demo's synthetic platform, into which the console may write without being asked.

import { get, isAdmin, post } from "./api.js";

export const isSample = (id) => id.startsWith("sample-");

/** The users who clicked last, if the key may know them. */
export const activeUsers = async (k, signal) =>
  isAdmin() ? (await get("/users/active", { k }, signal)).rows.map((row) => row.user_id) : [];

const pick = (values) => values[Math.floor(Math.random() * values.length)];

/** A new visitor opens a trending item, and then follows a few recommendations. */
export async function visit(signal) {
  const user_id = `sample-guest-${Math.random().toString(36).slice(2, 8)}`;
  for (let left = pick([3, 4, 5, 6]); left; left--) {
    const { items, recommendation_id } = await get("/recommendations", { user_id }, signal);
    const click = { type: "click", user_id, item_id: pick(items).item_id, recommendation_id };
    await post("/events", { wait: true }, { ...click, timestamp: new Date() }, signal);
    await new Promise((resolve) => setTimeout(resolve, 300 * Math.random()));
  }
}
