// What every page does: send forms without losing what was typed, and keep live parts up to date.

const LIVE_MILLISECONDS = 1500;

/** Post form data, and resolve to the server's answer, which has a `location` or an `error`. */
export function post(address, data, onProgress = () => {}) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
    request.open("POST", address);
    request.setRequestHeader("Accept", "application/json");
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onloadend = () => resolve(request.response ?? { error: "Coterie cannot be reached. Try again in a moment." });
    request.send(data);
  });
}

/** Send a form, showing its upload's progress and any error inside it. */
export async function submit(form, data) {
  form.querySelector(":scope > .error")?.remove();
  const bar = Object.assign(document.createElement("progress"), { ariaLabel: "Upload" });
  if (data.get("file")?.size) form.append(bar);
  form.ariaBusy = "true";
  const answer = await post(form.getAttribute("action"), data, (share) => (bar.value = share));
  form.ariaBusy = null;
  bar.remove();
  if (answer.error) {
    const note = Object.assign(document.createElement("p"), { className: "error lines", textContent: answer.error });
    note.role = "alert";
    form.append(note);
    note.scrollIntoView({ block: "nearest" });
  }
  return answer;
}

let refreshing = Promise.resolve();

/** Load this page again, and put the new state of these elements in their places. */
export function refresh(ids) {
  // One at a time, so that an older answer cannot replace a newer one.
  return (refreshing = refreshing.then(() => replace(ids)).catch(console.warn));
}

async function replace(ids) {
  const response = await fetch(location.href, { headers: { Accept: "application/json" } }).catch(() => null);
  if (response?.status === 401) return location.reload();
  if (!response?.ok) return;
  if (response.headers.get("Content-Type").includes("json")) return location.replace((await response.json()).location);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const id of ids) {
    const [old, fresh] = [document, page].map((one) => one.getElementById(id));
    if (!old || !fresh || old.isEqualNode(fresh)) continue;
    old.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
    // What has not changed stays, with its focus, and a screen reader does not read it again.
    const unused = [...old.children];
    const wanted = [...fresh.children].map((child) => {
      const same = unused.findIndex((one) => one.isEqualNode(child));
      return same < 0 ? child : unused.splice(same, 1)[0];
    });
    unused.forEach((child) => child.remove());
    wanted.forEach((child, index) => old.children[index] === child || old.insertBefore(child, old.children[index]));
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.method !== "post" || "download" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const answer = await submit(form, new FormData(form, event.submitter));
  if (answer.location) location.assign(answer.location);
});

// So that a preview always shows what its button will do.
document.addEventListener("change", (event) => event.target.closest("[data-submit-on-change]")?.requestSubmit());

if (matchMedia("(max-width: 48rem)").matches) document.querySelector("details.side")?.removeAttribute("open");

(async function keepLive() {
  await new Promise((resolve) => setTimeout(resolve, LIVE_MILLISECONDS));
  const ids = [...document.querySelectorAll("[data-live]")].map((element) => element.id);
  if (ids.length && !document.hidden) await refresh(ids);
  keepLive();
})();
