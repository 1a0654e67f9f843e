import { get, isAdmin, send } from "../api.js";
import { badge, button, card, empty, field, fill, h, latest } from "../dom.js";
import { activeUsers, isSample } from "../sample.js";
import { number, t, time } from "../words.js";

export const icon = "M12 3l2.7 5.8 6.3.8-4.6 4.4 1.2 6.3L12 17.2l-5.6 3.1L7.6 14 3 9.6l6.3-.8z";
export const title = () => t("Recommendations", "数据集推荐");
export const about = () =>
  t("Click a dataset, and watch the list follow.", "点击一个数据集，推荐列表随即更新。");

let user = null;

const REASONS = new Map([
  ["viewed after", "常在此之后浏览："],
  ["viewed by users who viewed", "同一批用户也浏览："],
  ["same topic and years as", "主题和年份相同："],
  ["same topic as", "主题相同："],
  ["worded like", "描述相近："],
  ["predicted from recent clicks", "根据最近的点击预测"],
  ["trending; not personalised", "近期热门，非个性化"],
  ["in the catalogue; not personalised", "来自目录，非个性化"],
]);

function why({ reason, related_item_id: related }, titleOf) {
  const words = related ? reason.slice(0, -related.length - 1) : reason;
  return [t(`${words} `, REASONS.get(words) ?? words), related && h("em", titleOf(related))];
}

function movement(before, place) {
  if (before < 0) return badge(t("new", "新"), "gold");
  return before > place && badge(`↑ ${before - place}`, "good");
}

async function describe(item_id, signal) {
  const rows = item_id.length ? (await get("/items", { item_id }, signal)).rows : [];
  return new Map(rows.map((item) => [item.item_id, item]));
}

export async function show(page, signal) {
  const who = h("input", { placeholder: t("a guest", "访客"), maxlength: 256 });
  const category = h("input", { placeholder: "Atmosphere>Precipitation" });
  const storing = h("input", { type: "checkbox", disabled: !isAdmin() });
  const [recent, source] = [h(".chips"), h("span.chips")];
  const [clicked, trending, listed] = [h(".clicks"), h(".trending"), h(".list")];
  let tried = []; // clicks that are not stored
  let shown = null;

  const draw = latest(async (current, started) => {
    const asked = { user_id: user, viewed: tried, category: category.value.trim() };
    const list = await get("/recommendations", asked, current);
    const took = started && `${number(performance.now() - started)} ms`;
    const ids = list.items.flatMap((each) => [each.item_id, each.related_item_id ?? []]).flat();
    const [clicks, known] = await Promise.all([
      user ? get("/users/clicks", { user_id: user, k: 7 }, current) : { rows: [] },
      describe([...ids, ...tried], current),
    ]);
    const titleOf = (id) => known.get(id)?.title || id;
    const history = [
      ...tried.toReversed().map((id) => [titleOf(id), t("not stored", "未存储")]),
      ...clicks.rows.map((each) => [each.title || each.item_id, time(each.timestamp)]),
    ].map(([name, when]) => h("li", h("span.title", name), h("span.hint", when)));
    const entries = list.items.map((each, place) => {
      const parts = [
        h("span.rank", place + 1),
        h("span.text", h("span.title", titleOf(each.item_id)), h("span.hint", why(each, titleOf))),
        started && movement(shown.indexOf(each.item_id), place),
        known.get(each.item_id)?.categories?.slice(0, 1).map((path) => badge(path.split(">").at(-1))),
      ];
      return button(parts, () => view(each.item_id, list.recommendation_id), ".entry");
    });
    fill(clicked, history.length ? h("ol", history) : empty(t("No clicks yet.", "还没有点击。")));
    fill(listed, entries.length ? entries : empty(t("No item qualifies.", "没有符合条件的数据集。")));
    fill(source, took && badge(took, "gold"), badge(list.model_version, "good"));
    shown = list.items.map((each) => each.item_id);
  });

  async function view(item_id, recommendation_id) {
    const started = performance.now();
    if (storing.checked && user) {
      const timestamp = new Date().toISOString();
      await send({ type: "click", user_id: user, item_id, recommendation_id, timestamp });
    } else {
      tried = [...tried, item_id].slice(-50);
    }
    await draw(started);
  }

  function choose(id) {
    if (id !== user || !shown) storing.checked = isAdmin() && isSample(id);
    [user, who.value, tried] = [id, id, []];
    for (const part of [clicked, listed, source]) fill(part); // or the last user's list could be clicked
    return draw();
  }

  fill(
    page,
    h(
      "form.card.toolbar",
      { onsubmit: () => choose(who.value) },
      field(t("User", "用户"), who),
      field(t("Category", "分类"), category),
      h("button.primary", t("Show", "查看")),
      h("label.check", storing, t("Send my clicks through Kafka", "把我的点击发送到 Kafka")),
      recent,
    ),
    h(
      ".columns.wide-right",
      h(
        ".stack.tall-first",
        card(t("Clicks, newest first", "最近的点击"), null, clicked),
        card(t("Trending", "近期热门"), null, trending),
      ),
      card(t("Recommended next", "接下来推荐"), source, listed),
    ),
  );
  const active = await activeUsers(6, signal);
  fill(recent, active.map((id) => button(id, () => choose(id), ".chip")));
  await choose(user ?? active[0] ?? "");

  const popular = await get("/items/trending", { k: 4 }, signal);
  const known = await describe(popular.items.map((each) => each.item_id), signal);
  const entry = ({ item_id }) =>
    button(
      h("span.text", h("span", known.get(item_id)?.title || item_id)),
      () => view(item_id, popular.recommendation_id),
      ".entry",
    );
  fill(trending, popular.items.map(entry));
}
