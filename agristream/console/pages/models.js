import { get, isAdmin, post } from "../api.js";
import { badge, bar, button, card, empty, fill, h, table } from "../dom.js";
import { MODELS, named, number, percent, t, time } from "../words.js";

export const icon = "M12 3l9 5-9 5-9-5zM3 12l9 5 9-5M3 16l9 5 9-5";
export const title = () => t("Models", "模型");
export const about = () =>
  t(
    "A new version goes live only if it passes the gate. Any switch can be undone.",
    "新版本通过评估门槛后才会上线，每次切换都可以回滚。",
  );

const OUTCOMES = { promoted: "good", refused: "gold", failed: "bad" };

function losses({ version, report }) {
  const worst = Math.max(report.loss, ...Object.values(report.rivals)) || 1;
  const one = (name, loss, tone) => bar(name, loss / worst, number(loss, 4), tone);
  const rows = number(report.held_out_rows);
  return [
    one(version, report.loss, report.passed ? "good" : "gold"),
    Object.entries(report.rivals).map(([rival, loss]) => one(rival, loss, "plain")),
    h("p.hint", report.loss_name, t(` on ${rows} held-out rows`, `，留出 ${rows} 行`)),
  ];
}

function runs(rows) {
  return table(
    [t("Started", "开始"), t("Model", "模型"), t("Cause", "起因"), t("Outcome", "结果"), ""],
    rows.map((run) => [
      time(run.started),
      run.version ?? named(run.name),
      named(run.cause),
      badge(named(run.outcome), OUTCOMES[run.outcome]),
      h("span.hint", run.detail),
    ]),
  );
}

function quality({ readings, click_through, split, drift }) {
  const range = ({ value, low, high }, form) => `${form(value)} (${form(low)} – ${form(high)})`;
  const rows = [
    ...readings.map((each) => [
      each.version,
      each.loss_name,
      range(each.loss, (loss) => number(loss, 3)),
      number(each.rows),
    ]),
    ...click_through.map((each) => [
      each.version,
      t("clicks that came from its lists", "来自其推荐的点击占比"),
      range(each.rate, percent),
      number(each.clicks),
    ]),
  ];
  if (split) {
    const { trial, control, difference } = split;
    const clicks = number(trial.clicks + control.clicks);
    rows.push([`${trial.version} − ${control.version}`, "A/B", range(difference, percent), clicks]);
  }
  const titles = [t("Version", "版本"), t("Measure", "指标"), t("With 95% interval", "及 95% 区间")];
  return [
    Object.keys(drift)
      .filter((name) => drift[name] > 1)
      .map((name) => h("p.remark", `${named(name)}: ${t("the data has drifted", "数据已漂移")}`)),
    rows.length
      ? table([...titles, t("Events", "事件数")], rows)
      : empty(t("No outcome or click has come lately.", "近期没有新的实测结果或点击。")),
  ];
}

export async function show(page, signal) {
  const action = (label, question, path, params) =>
    isAdmin() &&
    button(
      label,
      async () => {
        if (question && !confirm(question)) return;
        await post(`/models/${path}`, params);
        await draw();
      },
      ".small",
    );

  function row(each) {
    const { version, report, trial_share: share } = each;
    const sure = t(`Make ${version} live?`, `确定让 ${version} 上线？`);
    return [
      [h("strong", version), each.variant === "paper" && badge(t("paper", "论文版"))],
      h("span.hint", time(each.trained_at)),
      [
        report.passed ? badge(t("passed", "通过"), "good") : badge(named("refused"), "gold"),
        h("p.hint", report.reason),
      ],
      h(".losses", losses(each)),
      h(
        ".chips",
        each.live && badge(t("live", "在线"), "solid"),
        each.pinned && badge(t("pinned", "已固定")),
        share && badge(`A/B ${percent(share)}`, "gold"),
        !each.live && action(t("Make live", "上线"), sure, "promote", { version }),
      ),
    ];
  }

  function history(name, versions) {
    const live = versions.find((each) => each.live);
    const sure = t(
      `Go back to what served before ${live?.version}? No training replaces that until it is unpinned.`,
      `回滚到 ${live?.version} 之前的版本？解除固定前，新的训练不会替换它。`,
    );
    const pin = (label, pinned) => action(label, null, "pin", { name, pinned });
    const actions = h(
      ".chips",
      live && !live.pinned && pin(t("Pin", "固定"), true),
      (live ? live.pinned : versions.length > 0) && pin(t("Unpin", "解除固定"), false),
      live && action(t("Roll back", "回滚"), sure, "rollback", { name }),
    );
    const titles = [t("Version", "版本"), t("Trained", "训练时间"), t("Gate", "评估门槛")];
    const body = versions.length
      ? table([...titles, t("Loss, lower is better", "损失，越低越好"), ""], versions.map(row))
      : empty(t("None has been trained yet.", "尚未训练。"));
    return card(named(name), actions, h(".versions", body));
  }

  async function draw() {
    const paths = ["/models", "/models/runs", "/models/quality"];
    const [versions, trained, live] = await Promise.all(paths.map((path) => get(path, {}, signal)));
    const newest = versions.rows.toReversed();
    fill(
      page,
      MODELS.map((name) => history(name, newest.filter((each) => each.name === name))),
      card(t("Live quality", "线上质量"), null, quality(live)),
      trained.rows.length > 0 && card(t("Trainings", "训练记录"), null, runs(trained.rows)),
    );
  }
  await draw();
}
