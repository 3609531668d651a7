// The chat page: sending, and showing replies as they are written.
// The transcript always comes from the server, so nothing is lost or doubled when the connection drops.

import { post, refresh, submit } from "./pages.js";

const form = document.querySelector(".composer");
const box = form.elements.message;
const [notices, drafts, lost] = ["notices", "drafts", "lost"].map((id) => document.getElementById(id));
const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);
const update = () => refresh(["transcript", "working"]);
let messageId = newId();

/** Return a message's element. The server has made `html` safe. */
function message(speaker, html) {
  const article = Object.assign(document.createElement("article"), { className: "message" });
  article.innerHTML = '<span class="avatar" aria-hidden="true"></span><div><p class="about"><b></b></p><div class="prose" dir="auto"></div></div>';
  article.querySelector(".avatar").textContent = [...speaker][0];
  article.querySelector("b").textContent = speaker;
  article.querySelector(".prose").innerHTML = html;
  return article;
}

function fileLink(name) {
  const link = Object.assign(document.createElement("a"), { href: `/posted/${encodeURIComponent(name)}` });
  link.textContent = name.slice(name.indexOf("-") + 1);
  return link.outerHTML;
}

function dataWith(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries({ proof: form.elements.proof.value, ...fields })) data.set(name, value);
  return data;
}

const events = new EventSource(`${location.pathname}/events`);
events.onopen = () => {
  lost.hidden = true;
  update();
};
events.onerror = () => {
  lost.hidden = false;
  drafts.replaceChildren();
  if (events.readyState === EventSource.CLOSED) setTimeout(() => box.value || location.reload(), 5000);
};
events.onmessage = async (event) => {
  const { kind, speaker, html, file } = JSON.parse(event.data);
  if (kind === "typing" || (kind === "draft" && html)) {
    drafts.replaceChildren(message(speaker, html || '<p class="quiet">…</p>'));
  } else if (kind !== "draft") {
    if (file || (!speaker && html)) notices.append(message(speaker ?? "Coterie", file ? fileLink(file) : html));
    const finished = kind === "idle" && drafts.firstChild;
    await update();
    if (finished) finished.remove();
  }
};

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const data = new FormData(form);
  const sent = box.value;
  data.set("id", messageId);
  notices.replaceChildren();
  if ((await submit(form, data)).error) return;
  messageId = newId();
  box.value = box.value.startsWith(sent) ? box.value.slice(sent.length) : box.value;
  form.elements.file.value = "";
  update();
});

for (const button of form.querySelectorAll("[data-command]")) {
  button.onclick = async () => {
    notices.replaceChildren();
    await submit(form, dataWith({ message: button.dataset.command }));
    update();
  };
}

box.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});
box.addEventListener("input", () => {
  messageId = form.ariaBusy ? messageId : newId(); // an edited message is no repeat of one that failed
  if (box.value.length === 1) post(`${location.pathname}/typing`, dataWith({}));
});
form.parentElement.addEventListener("dragover", (event) => event.preventDefault());
form.parentElement.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  form.elements.file.files = event.dataTransfer.files;
});
// A page that the browser keeps for its Back button would go on taking this channel's notices.
addEventListener("pagehide", () => events.close());
