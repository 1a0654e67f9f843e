import { post, request } from "../api.js";
import { badge, bar, button, card, field, fill, h, latest, paged, table } from "../dom.js";
import { remarks } from "../remarks.js";
import { named, number, t } from "../words.js";

export const icon = "M12 21v-9M12 13c0-5 3-8 8-8 0 5-3 8-8 8zM12 16c0-4-3-7-8-7 0 4 3 7 8 7z";
export const title = () => t("Crops", "作物推荐");
export const about = () =>
  t(
    "What is grown on such soil, which need not be what would yield best. Nothing here is stored.",
    "这类土壤上通常种什么，但不一定产量最高。此页的输入不会被存储。",
  );

const NUMBERS = [
  ["nitrogen", "mg/kg", 110],
  ["phosphorus", "mg/kg", 20],
  ["potassium", "mg/kg", 140],
  ["organic_matter", "g/kg", 26],
  ["ph", "", 6.4],
];
const CLASSES = ["soil_type", "land_type", "previous_crop"];
const SHOWN_CROPS = 10, SHOWN_ROWS = 20;

function ranking({ crops, drivers, flags, notes }) {
  const strongest = Math.max(...drivers.map((each) => Math.abs(each.effect)));
  return [
    h(".ranking", crops.slice(0, SHOWN_CROPS).map((each) => bar(each.crop, each.probability))),
    drivers.length > 0 && h("h3", t(`Why ${crops[0].crop}`, `为什么是 ${crops[0].crop}`)),
    drivers.map(({ input, value, effect }) =>
      bar(
        `${named(input)} ${value}`,
        effect / strongest,
        `${effect > 0 ? "+" : ""}${number(effect, 2)}`,
        effect > 0 ? "gold" : "bad",
      ),
    ),
    remarks(flags, notes),
  ];
}

export async function show(page) {
  const [ranked, source, rows] = [h(""), h("span.chips"), h(".scored")];

  function draw(score, origin) {
    const version = score.crop_model_version;
    fill(ranked, ranking(score));
    fill(source, origin && badge(origin), version && badge(version, "good"));
  }

  const rank = latest(async (current) => {
    const given = [...form.elements].filter((input) => input.name && input.value);
    const reading = Object.fromEntries(
      given.map(({ name, type, value }) => [name, type === "number" ? Number(value) : value]),
    );
    draw((await post("/scores/readings", {}, reading, current)).results[0]);
  });
  const form = h(
    "form.soil",
    { onsubmit: rank },
    NUMBERS.map(([name, unit, value]) =>
      field(
        [named(name), " ", h("small", unit)],
        h("input", { name, value, type: "number", step: "any", min: 0 }),
      ),
    ),
    CLASSES.map((name) => field(named(name), h("input", { name, maxlength: 256 }))),
    h("button.primary", t("Rank crops", "推荐作物")),
  );

  async function download(body, format) {
    const response = await request("POST", "/scores/table", { format }, { body });
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `scored.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  const upload = latest(async (signal) => {
    const [body] = file.files;
    fill(rows);
    if (!body) return;
    const found = await (await request("POST", "/scores/table", {}, { body, signal })).json();
    const problems = new Map(found.errors.map((each) => [each.index, each.message]));
    const cells = found.results.map((score, index) => {
      const line = t(`Line ${found.lines[index]}`, `第 ${found.lines[index]} 行`);
      if (!score) return [line, h("span.problem", problems.get(index)), "", ""];
      const [best] = score.crops;
      const open = () => (draw(score, line), ranked.scrollIntoView({ block: "nearest" }));
      return [
        line,
        best ? bar(best.crop, best.probability) : score.notes.join("; "),
        score.height_m && `${score.height_m} m (${score.height_low_m}–${score.height_high_m})`,
        best && button(t("Ranking", "查看排名"), open, ".small"),
      ];
    });
    const save = (format) =>
      button(t(`Download ${format}`, `下载 ${format}`), () => download(body, format), ".small");
    const listing = h("");
    fill(rows, h(".chips", save("xlsx"), save("csv")), remarks([], found.remarks), listing);
    const part = (from) => {
      const to = from + SHOWN_ROWS;
      return { rows: cells.slice(from ?? 0, to), next_page: to < cells.length && to };
    };
    const hasTrees = found.results.some((score) => score?.height_m);
    const titles = [t("Row", "行"), t("Best crop", "首选作物"), hasTrees && t("Tree height", "树高"), ""];
    await paged(listing, part, (all) => table(titles, all), t("It has no rows.", "表格没有数据行。"));
  });
  const file = h("input", { type: "file", accept: ".csv,.tsv,.txt,.xlsx", onchange: upload });

  fill(
    page,
    h(
      ".columns.wide-right",
      card(t("Soil test", "土壤化验"), null, form),
      card(t("Crop ranking", "作物排名"), source, ranked),
    ),
    card(
      t("A whole table", "上传表格"),
      null,
      field(t("CSV, TSV or xlsx, a sample in each row", "CSV、TSV 或 xlsx，每行一个样品"), file),
      rows,
    ),
  );
  await rank();
}
