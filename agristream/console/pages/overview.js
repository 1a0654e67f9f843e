import { get, isAdmin } from "../api.js";
import { chart } from "../charts.js";
import { badge, card, fill, h, latest, paged, table } from "../dom.js";
import { activeUsers, isSample, visit } from "../sample.js";
import { MODELS, named, number, t, time } from "../words.js";

export const icon = "M3 12h4l3-8 4 16 3-8h4";
export const title = () => t("Overview", "总览");
export const about = () =>
  t("What is flowing, what is waiting, and which models answer.", "事件流量、积压情况与在线模型。");

const POLL_MS = 2000, SHOWN_SECONDS = 60, VISITORS = 5, USUAL_LAG = 1000;
let rates = []; // [when, events per second]

const tile = (label, value, note, tone = "good") =>
  h(`section.card.tile.${tone}`, h("h2", label), h("strong", value), h("p.hint", note));

function tiles(now, rate) {
  const lag = now.ready ? number(now.lag) : "?";
  return [
    tile(t("Throughput", "吞吐量"), rate == null ? "…" : number(rate, 1), t("events a second", "事件/秒")),
    tile(
      t("Lag", "积压"),
      lag,
      now.problem ?? t("events not yet applied", "尚未处理的事件"),
      !now.ready ? "bad" : now.lag > USUAL_LAG ? "warn" : "good",
    ),
    tile(
      t("Results due", "待出结果"),
      number(now.backlog + now.outbox),
      t("to compute or publish", "待计算或待发布"),
    ),
    tile(
      t("Dead letters", "死信"),
      number(now.dead_letters),
      t("events that were refused", "被拒绝的事件"),
      now.dead_letters ? "warn" : "good",
    ),
  ];
}

function throughput() {
  const points = rates.map(([when, rate]) => [(performance.now() - when) / 1000, rate]);
  const axes = {
    xMost: SHOWN_SECONDS,
    yMost: Math.max(5, ...points.map(([, rate]) => rate)),
    xTitle: t("seconds ago", "秒前"),
    yTitle: t("events a second", "事件/秒"),
    height: 250,
    backwards: true,
  };
  return chart(axes, ({ line, band }) => [band(points.map(([x]) => [x, 0]), points), line(points)]);
}

function liveModels(versions) {
  return MODELS.map((name) => {
    const live = versions.find((version) => version.startsWith(`${name}-`));
    const none = name === "questions" ? t("starter", "内置模型") : t("fallback", "后备方案");
    return h(".row", h("span", named(name)), live ? badge(live, "good") : badge(none));
  });
}

function totals(stored) {
  const labels = {
    clicks: t("Clicks", "点击"),
    users: t("Users", "用户"),
    items: t("Items", "数据集"),
    questions: t("Questions", "问题"),
    answers: t("Answers", "回答"),
    pairs: t("Labelled pairs", "标注问题对"),
    readings: t("Readings", "观测记录"),
  };
  return Object.entries(labels).map(([name, label]) =>
    h("div", h("strong", number(stored[name])), h("span.hint", label)),
  );
}

function letters(rows) {
  const text = (base64) =>
    new TextDecoder().decode(Uint8Array.from(atob(base64), (each) => each.charCodeAt(0)));
  return table(
    [t("Stored", "时间"), t("From", "来源"), t("Reason", "原因"), t("Event", "事件")],
    rows.map(({ stored_at, origin, reason, payload_base64 }) => [
      time(stored_at),
      origin.file ? `${origin.file}:${origin.line}` : `${origin.topic}@${origin.offset}`,
      reason,
      h("code.payload", text(payload_base64)),
    ]),
  );
}

function traffic(signal) {
  const run = latest(async (current) => {
    const until = AbortSignal.any([signal, current]);
    const visitor = async () => {
      while (box.checked) await visit(until);
    };
    await Promise.all(Array.from({ length: VISITORS }, visitor));
  });
  const box = h("input", { type: "checkbox", onchange: run });
  return h("label.check", box, t("Simulate visitors", "模拟访客"));
}

export async function show(page, signal) {
  const users = await activeUsers(20, signal).catch(() => []);
  const demo = users.length > 0 && users.every(isSample);
  const [top, graph, live, stored, dead] = [h(".tiles"), h(""), h(".rows"), h(".totals"), h("")];
  fill(
    page,
    top,
    h(
      ".columns.wide-left",
      card(t("Throughput", "吞吐量"), demo && traffic(signal), graph),
      card(t("Live models", "在线模型"), h("a", { href: "#models" }, t("History", "历史")), live),
    ),
    card(t("Stored", "已存储"), null, stored),
    isAdmin() && card(t("Dead letters", "死信"), null, dead),
  );

  let before = null;
  async function look() {
    const now = { ...(await get("/overview", {}, signal)), at: performance.now() };
    const rate = before && (1000 * Math.max(0, now.applied - before.applied)) / (now.at - before.at);
    rates = rates.filter(([when]) => now.at - when < SHOWN_SECONDS * 1000);
    if (before) rates.push([now.at, rate]);
    fill(top, tiles(now, rate));
    fill(graph, throughput());
    fill(live, liveModels(now.models));
    fill(stored, totals(now.stored));
    if (isAdmin() && now.dead_letters !== before?.dead_letters) {
      const ask = (next) => get("/dead-letters", { k: 5, page: next }, signal);
      await paged(dead, ask, letters, t("No event has been refused.", "没有被拒绝的事件。"));
    }
    before = now;
  }

  while (!signal.aborted) {
    if (!document.hidden) {
      await look().catch((error) => fill(top, tile(t("Status", "状态"), "?", error.message, "bad")));
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
