// The browser of predictions. People's text only ever enters the page as text nodes.
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
let shown = PAGE;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function outcome(golds, [text, , , , f1]) {
  if (f1 === 1) return "right";
  if (!golds.length) return "invented";
  if (!text) return "declined";
  return f1 > 0 ? "partial" : "span";
}

function entry(index, run) {
  const [id, question, context, golds] = data.questions[index];
  const [, start, end] = data.answers[run][index];
  const characters = Array.from(data.contexts[context]); // Offsets count code points.
  const piece = (from, to) => characters.slice(from, to).join("");
  const answers = data.answers.map((all, member) => {
    const [text, , , score, f1] = all[index];
    const line = `${f1 === 1 ? "✓" : "✗"} ${data.names[member]}: ${text || "(no answer)"} (score ${score.toFixed(2)})`;
    return element("div", f1 === 1 ? "right" : "wrong", line);
  });
  const gold = element("div", "gold", `gold: ${[...new Set(golds)].join(" | ") || "(no answer)"}`);
  return element(
    "details", "",
    element("summary", "", element("b", "", question), gold, ...answers),
    element("p", "context", piece(0, start), element("mark", "", piece(start, end)), piece(end)),
    element("p", "context note", `id ${id}`),
  );
}

function render() {
  const run = byId("run").selectedIndex;
  const wanted = byId("outcome").value;
  const search = byId("search").value.toLowerCase();
  const inContext = data.contexts.map((context) => context.toLowerCase().includes(search));
  const matches = [...data.questions.keys()].filter((index) => {
    const [id, question, context, golds] = data.questions[index];
    const kind = outcome(golds, data.answers[run][index]);
    const isWanted = !wanted || kind === wanted || (wanted === "error" && kind !== "right");
    if (byId("disagree").checked && new Set(data.answers.map((all) => all[index][0])).size === 1) return false;
    return isWanted && (inContext[context] || `${id} ${question}`.toLowerCase().includes(search));
  });
  byId("count").textContent = `${matches.length} of ${data.questions.length}`;
  byId("questions").replaceChildren(...matches.slice(0, shown).map((index) => entry(index, run)));
  byId("more").hidden = matches.length <= shown;
}

for (const id of ["run", "outcome", "disagree", "search"]) {
  byId(id).addEventListener("input", () => { shown = PAGE; render(); });
}
byId("more").addEventListener("click", () => { shown += 4 * PAGE; render(); });
render();
