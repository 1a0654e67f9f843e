import { get, isAdmin, send } from "../api.js";
import { badge, bar, button, card, empty, fill, h, latest, paged } from "../dom.js";
import { named, percent, t } from "../words.js";

export const icon = "M4 5h16v11H10l-4 4v-4H4zM8 9h8M8 12h5";
export const title = () => t("Questions", "农技问答");
export const about = () =>
  t(
    "Has it been asked before? What the model cannot tell, an expert decides.",
    "这个问题有人问过吗？模型拿不准的，交给专家判断。",
  );

const TYPING_MS = 150;
const TONES = { duplicate: "good", similar: "gold", new: "plain" };

function terms({ shared, only_a, only_b }) {
  const of = (kinds, tone) => Object.values(kinds).flat().map((term) => badge(term, tone));
  return h(".chips", of(shared, "good"), of(only_a, "bad"), of(only_b, "bad"));
}

function found({ verdict, answer, candidates }) {
  return [
    h(
      `.verdict.${TONES[verdict]}`,
      h("strong", named(verdict)),
      answer && h("p.answer", answer),
    ),
    candidates.map((each) =>
      h(
        ".candidate",
        bar(each.text, each.probability, percent(each.probability), TONES[each.verdict]),
        terms(each.evidence),
      ),
    ),
    candidates.length > 0 &&
      h("p.hint", t("Green terms are in both, red ones in only one.", "绿色为共有的词，红色为一方独有。")),
  ];
}

export async function show(page, signal) {
  const [matches, waiting] = [h(".matches"), h(".queue")];

  const lookUp = latest(async (current) => {
    await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    current.throwIfAborted();
    const text = input.value.trim();
    const idle = t("Earlier questions appear as you type.", "输入时即显示以往的问题。");
    fill(matches, text ? found(await get("/questions/lookup", { text }, current)) : empty(idle));
  });
  const input = h("input", {
    oninput: lookUp,
    required: true,
    maxlength: 2000,
    placeholder: "稻子叶片发黄是怎么回事？",
    "aria-label": t("Question", "问题"),
  });

  async function store() {
    if (!input.reportValidity()) return;
    const question_id = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
    await send({ type: "question", question_id, text: input.value.trim() });
    fill(matches, found(await get("/questions/match", { question_id })));
    await queue();
  }

  function review(question, earlier) {
    const rule = (label) => async () => {
      await send({ type: "pair", text_a: question.text, text_b: earlier.text, label });
      await queue();
    };
    return h(
      ".earlier",
      bar(earlier.text, earlier.probability, percent(earlier.probability), "gold"),
      h(
        ".row",
        terms(earlier.evidence),
        isAdmin() &&
          h(
            ".chips",
            button(t("Confirm", "确认相同"), rule(1), ".small.primary"),
            button(t("Reject", "不是同一问题"), rule(0), ".small"),
          ),
      ),
    );
  }

  const queue = () =>
    paged(
      waiting,
      (next) => get("/questions/review", { k: 10, page: next }, signal),
      (rows) =>
        rows.map((row) =>
          h(".review", h("h3", row.text), row.candidates.map((each) => review(row, each))),
        ),
      t("No match awaits an expert.", "没有待审核的匹配。"),
    );

  const keep = isAdmin() && button(t("Ask", "提交问题"), store, ".primary");
  const form = h("form.ask", { onsubmit: lookUp }, input, keep);
  fill(
    page,
    h(
      ".columns",
      card(t("Ask a question", "提问"), null, form, matches),
      card(t("The expert's queue: is it the same question?", "专家审核：是同一个问题吗？"), null, waiting),
    ),
  );
  await Promise.all([lookUp(), queue()]);
}
