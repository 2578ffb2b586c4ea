// Whatever the user or the model wrote reaches the page through textContent alone, never as markup.

const HYPOTHESES = 4;
const byId = (id) => document.getElementById(id);
let catalogue = null; // the answer of v1/models
let languageNames = new Map();
let running = null;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // strings become text nodes
  return made;
}

async function call(path, body, signal) {
  const key = byId("key").value.trim();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (response.status === 401) {
    byId("key-field").hidden = false;
    throw new Error(key ? "That API key is wrong." : "This server needs an API key.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function offer(select, values) {
  const chosen = select.value;
  select.replaceChildren(...values.map((value) => new Option(languageNames.get(value) ?? value, value)));
  if (values.includes(chosen)) select.value = chosen;
}

function offerLanguages() {
  const { languages } = catalogue.models[byId("model").selectedIndex];
  offer(byId("source"), Object.keys(languages));
  offer(byId("target"), languages[byId("source").value] ?? []);
  for (const label of document.querySelectorAll(".language")) label.hidden = !label.control.length;
}

async function loadModels() {
  languageNames = new Map((await call("languages")).map(({ code, name }) => [code, name]));
  catalogue = await call("v1/models");
  byId("model").replaceChildren(...catalogue.models.map(({ name }) => new Option(name)));
  byId("model-field").hidden = catalogue.models.length < 2;
  byId("notice").textContent = "";
  offerLanguages();
}

function terms() {
  const rows = [...byId("terms").children].map((row) => [...row.querySelectorAll("input")].map((i) => i.value.trim()));
  return {
    glossary: Object.fromEntries(rows.filter(([source]) => source).map(([source, form]) => [source, form || null])),
    require: rows.filter(([source, form]) => !source && form).map(([, form]) => form),
  };
}

// For each token, the word that it is part of. A special token has no text, and is part of none.
function wordsOf(pieces) {
  let word = null;
  return pieces.map((piece, place) => {
    if (!piece) return (word = null);
    const afterSpace = /\s$/.test(pieces[place - 1]); // BPE puts a word's space at its end
    if (!word || afterSpace || /^\s|^\p{Ideographic}/u.test(piece)) word = { text: "", sources: new Set() };
    word.text += piece.trim();
    return word;
  });
}

function showHypothesis(result, hypothesis) {
  const sourceWords = wordsOf(result.source_pieces ?? []);
  const words = wordsOf(hypothesis.pieces ?? []);
  words.forEach((word, place) => word?.sources.add(sourceWords[hypothesis.alignment[place]]));
  const glosses = [...new Set(words)].filter((word) => word?.text).map((word) => {
    const sources = [...word.sources].map((source) => source?.text).join(" ");
    return element("li", element("span", word.text), element("small", sources));
  });
  byId("alignment").replaceChildren(...glosses);
  byId("translation").textContent = hypothesis.text;
}

function show(result) {
  const distinct = result.hypotheses.filter(({ text }, rank, all) => all.findIndex((h) => h.text === text) === rank);
  const buttons = distinct.map((hypothesis) => {
    const button = element("button", element("span", hypothesis.text), element("small", hypothesis.score?.toFixed(2) ?? ""));
    button.dir = "auto";
    button.addEventListener("click", () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      showHypothesis(result, hypothesis);
    });
    return button;
  });
  byId("alternatives").replaceChildren(...buttons.map((button) => element("li", button)));
  buttons[0].click();
  byId("notice").textContent = result.warnings.join("\n");
  byId("details").hidden = !result.text.trim();
}

function showError(error) {
  byId("notice").textContent = error.message;
  byId("translation").textContent = "";
  byId("details").hidden = true;
}

async function translate() {
  running?.abort(); // the server drops the work of a request that is given up
  const mine = (running = new AbortController());
  byId("translation").setAttribute("aria-busy", true);
  try {
    if (!catalogue) await loadModels();
    const beam = Math.min(HYPOTHESES, catalogue.limits.max_beam);
    const request = {
      input: byId("text").value, model: byId("model").value,
      source: byId("source").value || null, target: byId("target").value || null,
      beam, nbest: beam, prune: "inf", alignment: "hard", ...terms(),
    };
    show((await call("v1/translate", request, mine.signal)).results[0]);
  } catch (error) {
    if (!mine.signal.aborted) showError(error);
  }
  if (running === mine) byId("translation").setAttribute("aria-busy", false);
}

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  translate();
});
byId("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translate();
});
byId("add-term").addEventListener("click", () => {
  const row = byId("term").content.firstElementChild.cloneNode(true);
  row.querySelector("button").addEventListener("click", () => row.remove());
  byId("terms").append(row);
  row.querySelector("input").focus();
});
for (const id of ["model", "source"]) byId(id).addEventListener("change", offerLanguages);
byId("key").addEventListener("change", () => catalogue || loadModels().catch(showError));
loadModels().catch(showError);
