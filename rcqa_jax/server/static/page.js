// Whatever comes from a document goes into the page as text nodes, never as markup.
const byId = (id) => document.getElementById(id);
const TOP_K = 5;
// How many characters of a passage are shown on each side of its answers.
const REACH = 240;

let hasDocuments = false;
let own = null; // the file or the pasted text that is read in place of the server's documents
let latest = 0; // the number of the last question, so that a slow earlier reply is dropped

async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  byId("unlock").hidden = response.status !== 401;
  if (response.status === 401) byId("token").focus();
  const content = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

function say(message, isNotice = false) {
  byId("status").textContent = message;
  byId("status").classList.toggle("notice", isNotice);
}

function read(source) {
  own = source;
  latest++;
  byId("reading").textContent = source?.name ?? "all documents";
  byId("reset").hidden = !source || !hasDocuments;
  byId("text").hidden = !source?.isPasted;
  byId("results").replaceChildren();
  say("");
}

const readPasted = () => read({ name: "pasted text", isPasted: true });

async function uploaded(source) {
  const [name, body] = [encodeURIComponent(source.name), source.file ?? byId("text").value];
  if (!body) throw new Error("Paste a text first, or open a file.");
  source.document ??= (await call(`documents?name=${name}`, { method: "POST", body })).document;
  return source.document;
}

async function readFile(file) {
  const source = { name: file.name, file };
  read(source);
  say("Reading the file…");
  byId("question").focus();
  try {
    await uploaded(source);
    if (own === source) byId("question").value ? ask() : say("Ready for a question.");
  } catch (error) {
    say(error.message, true);
  }
}

async function ask(mayRetry = true) {
  const [number, began] = [++latest, performance.now()];
  byId("results").ariaBusy = "true";
  try {
    const rule = byId("strict").checked ? "strict" : undefined;
    const body = { question: byId("question").value, top_k: TOP_K, rule, document: own ? await uploaded(own) : undefined };
    const headers = { "Content-Type": "application/json" };
    const reply = await call("ask", { method: "POST", headers, body: JSON.stringify(body) });
    if (number !== latest) return;
    byId("results").replaceChildren(...reply.passages.map(card));
    if (reply.answers.length) say(`Answered in ${Math.round(performance.now() - began)} ms`);
    else say(`No answer found.${reply.passages.length ? " These are the likeliest passages." : ""}`, true);
  } catch (error) {
    if (number !== latest) return;
    if (error.status === 404 && own && mayRetry) {
      own.document = null; // The server has let it go.
      return await ask(false);
    }
    byId("results").replaceChildren();
    say(error.message, true);
  } finally {
    byId("results").ariaBusy = "false";
  }
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, ...properties });
}

// The server counts code points, and JavaScript's strings count UTF-16 units.
const slice = (text, start, end) => Array.from(text).slice(start, end).join("");
const unwrapped = (text) => text.replace(/\s+/g, (space) => (/\n\s*\n/.test(space) ? "\n" : " "));

function prose(text, ranges, start, end) {
  const nodes = [];
  for (const [first, last] of ranges.toSorted((a, b) => a[0] - b[0])) {
    nodes.push(unwrapped(slice(text, start, first)), element("mark", unwrapped(slice(text, first, last))));
    start = last;
  }
  return [...nodes, unwrapped(slice(text, start, end))];
}

function card(passage) {
  const item = byId("result").content.firstElementChild.cloneNode(true);
  const part = (selector) => item.querySelector(selector);
  const [best] = passage.marked;
  const letters = Array.from(passage.text);
  const from = best.highlight[0] < passage.body ? 0 : passage.body;
  const start = Math.max(from, letters.lastIndexOf(" ", Math.max(best.highlight[0] - REACH, 0)) + 1 || 0);
  const stop = letters.indexOf(" ", best.highlight[1] + REACH);
  const end = stop < 0 ? letters.length : stop;

  item.classList.toggle("guessed", best.is_guess);
  part("h2").textContent = unwrapped(slice(passage.text, ...best.highlight));
  part("meter").value = best.score;
  part(".score").textContent = `${Math.round(100 * best.score)}%`;
  part(".prose").append(start > from ? "… " : "", ...prose(passage.text, [best.highlight], start, end), stop < 0 ? "" : " …");
  part(".place").textContent = passage.file + (best.page ? `, page ${best.page}` : best.line ? `:${best.line}` : "");
  part(".headings").textContent = passage.headings.slice(-3).join(" › ");
  part(".place").onclick = () => showSource(passage);
  item.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    showSource(passage);
  };
  return item;
}

async function showSource(found, around = found.source) {
  const passages = await call(`source/${around}`).catch((error) => say(error.message, true));
  if (!passages) return;
  let heading, target;
  const nodes = passages.flatMap((passage) => {
    const ranges = passage.source === found.source ? [found.marked[0].highlight] : [];
    const start = ranges[0]?.[0] < passage.body ? 0 : passage.body;
    const paragraph = element("p", "", { className: "prose" });
    paragraph.append(...prose(passage.text, ranges, start));
    paragraph.dataset.place = passage.page ? `p. ${passage.page}` : (passage.line ?? "");
    if (passage.source === around) target = paragraph;
    const isNew = heading !== (heading = passage.headings.at(-1));
    return isNew && heading && start ? [element("h3", heading), paragraph] : [paragraph];
  });
  const middle = passages.findIndex((passage) => passage.source === around);
  const further = (label, passage, count) =>
    count < 12 ? "" : element("button", label, { onclick: () => showSource(found, passage.source) });
  byId("source-name").textContent = found.file;
  byId("source-text").replaceChildren(
    further("Earlier", passages[0], middle),
    ...nodes,
    further("Later", passages.at(-1), passages.length - 1 - middle),
  );
  if (!byId("source").open) byId("source").showModal();
  byId("source-text").focus();
  (target.querySelector("mark") ?? target).scrollIntoView({ block: "center" });
}

function onSubmit(id, action) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

const askAgain = () => byId("question").value && ask();
onSubmit("ask", ask);
onSubmit("unlock", () => {
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("question").focus();
  askAgain();
});
byId("strict").onchange = askAgain;
byId("reset").onclick = () => (read(null), byId("question").focus());
byId("paste").onclick = () => (readPasted(), byId("text").focus());
byId("text").oninput = readPasted;
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => target.files[0] && readFile(target.files[0]).then(() => (target.value = ""));

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  readFile(event.dataTransfer.files[0]);
});

addEventListener("keydown", (event) => {
  if (byId("source").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const stops = [byId("question"), ...byId("results").children];
  const [at, step] = [stops.indexOf(event.target), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  const isTyping = event.target.matches("textarea, input:not([type=checkbox])");
  if (step && at >= 0) stops[at + step]?.focus();
  else if (event.key === "Escape" || (event.key === "/" && !isTyping)) byId("question").focus(), byId("question").select();
  else return;
  event.preventDefault();
});

hasDocuments = (await call("health")).has_documents;
hasDocuments ? read(null) : readPasted();
