// Each text stands in both languages where it is used, so that neither can lack one.

let chinese = (localStorage.getItem("language") ?? navigator.language).startsWith("zh");

export const t = (english, 中文) => (chinese ? 中文 : english);
export const language = () => t("en", "zh-CN");

export function switchLanguage() {
  chinese = !chinese;
  localStorage.setItem("language", language());
}

export const number = (value, digits = 0) =>
  value.toLocaleString(language(), { maximumFractionDigits: digits });
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const time = (text) =>
  new Date(text).toLocaleString(language(), { dateStyle: "medium", timeStyle: "short" });

// Names that the API uses. One that is not here, such as a table's own column, is shown as it is.
const NAMES = new Map(
  Object.entries({
    recommender: ["Recommender", "推荐模型"],
    questions: ["Questions", "问题匹配"],
    crop: ["Crops", "作物"],
    height: ["Tree heights", "树高"],
    duplicate: ["Asked before", "已有人问过"],
    similar: ["Similar", "相似"],
    new: ["New", "新问题"],
    nitrogen: ["Nitrogen", "碱解氮"],
    phosphorus: ["Phosphorus", "有效磷"],
    potassium: ["Potassium", "速效钾"],
    organic_matter: ["Organic matter", "有机质"],
    ph: ["pH", "pH"],
    soil_type: ["Soil type", "土壤类型"],
    land_type: ["Land type", "地类"],
    previous_crop: ["Previous crop", "前茬作物"],
    dbh_cm: ["Diameter", "胸径"],
    species: ["Species", "树种"],
    "out of range": ["outside the range in training", "超出训练数据的范围"],
    unseen: ["not seen in training", "训练数据中未出现"],
    "unlike its plot": ["unlike its plot", "与所在样地不符"],
    running: ["running", "训练中"],
    promoted: ["went live", "已上线"],
    refused: ["refused", "未通过"],
    held: ["held back", "暂缓上线"],
    skipped: ["skipped", "已跳过"],
    failed: ["failed", "失败"],
    command: ["command", "手动"],
    first: ["first data", "首批数据"],
    schedule: ["schedule", "定时"],
    growth: ["growth", "数据增长"],
    drift: ["drift", "数据漂移"],
  }),
);

export const named = (name) => t(...(NAMES.get(name) ?? [name, name]));
export const MODELS = ["recommender", "questions", "crop", "height"];
