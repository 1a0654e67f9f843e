import { get, post } from "../api.js";
import { chart } from "../charts.js";
import { badge, card, field, fill, h, latest } from "../dom.js";
import { remarks } from "../remarks.js";
import { named, t } from "../words.js";

export const icon = "M12 3l5 7h-3l5 7H5l5-7H7zM12 17v4";
export const title = () => t("Tree heights", "树高估算");
export const about = () =>
  t(
    "Height from diameter. A plot's measured trees move its curve and narrow the interval.",
    "由胸径估算树高。样地内的实测树会校准曲线并收窄区间。",
  );

const POINTS = 40, WIDEST_CM = 1500;

function picture(curve, trees, species, asked) {
  const of = (name) => curve.map((point) => [point.dbh_cm, point[name]]);
  const isOther = (tree) => species && tree.species !== species;
  const axes = {
    xMost: curve.at(-1).dbh_cm,
    yMost: Math.max(...curve.map((p) => p.height_high_m), ...trees.map((tree) => tree.height_m)),
    xTitle: t("diameter at breast height, cm", "胸径（cm）"),
    yTitle: t("height, m", "树高（m）"),
    height: 400,
  };
  const key = (classes, label) => h("span", h(`i.${classes}`), label);
  return [
    chart(axes, ({ line, band, dot }) => [
      band(of("height_low_m"), of("height_high_m")),
      line(of("height_m")),
      trees.map((tree) =>
        dot(
          [tree.dbh_cm, tree.height_m],
          `${tree.species ?? tree.reading_id}: ${tree.dbh_cm} cm, ${tree.height_m} m`,
          isOther(tree) ? ".other" : "",
        ),
      ),
      dot([asked.dbh_cm, asked.height_m], `${asked.height_m} m`, ".asked"),
    ]),
    h(
      ".legend",
      key("line", t("estimate", "估计值")),
      key("band", t("90% interval", "90% 区间")),
      key("dot", t("measured trees", "实测树")),
      trees.some(isOther) && key("dot.other", t("of other species", "其他树种")),
    ),
  ];
}

const offer = (list, values) => fill(list, values.map((value) => h("option", { value })));

export async function show(page, signal) {
  const [graph, source, answer] = [h(""), h("span.chips"), h(".estimate")];
  const [plots, kinds] = [h("datalist", { id: "plots" }), h("datalist", { id: "kinds" })];
  const plot = h("input", { list: "plots", maxlength: 256 });
  const kind = h("input", { list: "kinds", maxlength: 256 });
  const width = h("input", { type: "number", step: "any", min: 0.1, value: 24, required: true });
  let drawn = null; // the plot

  const draw = latest(async (current) => {
    const plot_id = plot.value;
    const trees = plot_id ? (await get("/plots/trees", { plot_id }, current)).rows : [];
    const groups = Map.groupBy(trees.filter((tree) => tree.species), (tree) => tree.species);
    const common = [...groups.keys()].sort((a, b) => groups.get(b).length - groups.get(a).length);
    if (plot_id !== drawn && common.length && !groups.has(kind.value)) kind.value = common[0];
    drawn = plot_id;
    offer(kinds, common);

    const dbh = Number(width.value);
    const largest = Math.max(30, dbh, ...trees.map((tree) => tree.dbh_cm));
    const widest = Math.min(WIDEST_CM, 10 * Math.ceil(largest / 10));
    const widths = [dbh, ...Array.from({ length: POINTS }, (_, n) => (widest * (n + 1)) / POINTS)];
    const readings = widths.map((dbh_cm) => ({ dbh_cm, plot_id, species: kind.value }));
    const { results, errors } = await post("/scores/readings", {}, readings, current);
    if (errors.length) throw new Error(errors[0].message);
    const [asked, ...curve] = results.map((score, n) => ({ ...score, dbh_cm: widths[n] }));
    const [height_m, low, high] = [asked.height_m, asked.height_low_m, asked.height_high_m].map(
      (metres) => metres?.toFixed(1),
    );
    const [count, version] = [asked.height_plot_trees, asked.height_model_version];
    fill(graph, height_m && picture(curve, trees, kind.value, asked));
    fill(
      source,
      count > 0 && badge(t(`${count} measured trees`, `${count} 棵实测树`)),
      version && badge(version, "good"),
    );
    fill(
      answer,
      height_m && h("strong", `${height_m} m`),
      height_m && h("p.hint", t(`90% interval ${low} to ${high} m`, `90% 区间 ${low}–${high} m`)),
      remarks(asked.flags, asked.notes),
    );
  });

  const form = h(
    "form.stack",
    { onsubmit: draw },
    field(t("Plot", "样地"), [plot, plots]),
    field(named("species"), [kind, kinds]),
    field([named("dbh_cm"), " ", h("small", "cm")], width),
    h("button.primary", t("Estimate", "估算")),
  );
  fill(
    page,
    h(
      ".columns.narrow-left",
      card(t("A tree", "单木"), null, form, answer),
      card(t("Height curve", "树高曲线"), source, graph),
    ),
  );
  const known = (await get("/plots", { k: 200 }, signal)).rows.map((each) => each.plot_id);
  offer(plots, known);
  plot.value ||= known[0] ?? "";
  await draw();
}
