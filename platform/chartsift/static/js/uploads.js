// Sends dropped or chosen files to the API, a few at a time. What was dropped together is one batch.
import { csrfToken, element } from "./page.js";

const AT_ONCE = 3;
const REFRESH_MILLISECONDS = 700;
const IGNORED_NAMES = /(^|\/)(\.|~\$|__MACOSX\/|(thumbs\.db|desktop\.ini)$)/i;
const TABLE = /\.(csv|tsv|xlsx?|ods|parquet|jsonl)$/i;

const drop = document.getElementById("drop");
const toMailRoom = document.getElementById("to-mail-room");
const panel = document.getElementById("sending");
const [heading, stopButton, bar, list] = ["h2", "button", "progress", "ul"].map((tag) => panel.querySelector(tag));

const waiting = [];
const inFlight = new Set();
let run, refresh;
// Each reply holds a pass for the next file, so that sending goes on if the session times out.
const PASS = "Upload-Pass";

// `crypto.randomUUID` is missing from a page that is served without TLS.
const randomId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (b) => b.toString(16).padStart(2, "0")).join("");

function add(files) {
  const wanted = files.filter(({ name }) => files.length === 1 || !IGNORED_NAMES.test(name));
  // A table goes after the scans that it may describe.
  wanted.sort((one, other) => TABLE.test(one.name) - TABLE.test(other.name));
  const batch = { batch: randomId(), batch_size: wanted.length, mail: drop.dataset.mail };
  // A table that describes scans gives them their patients, which the mail room would refuse.
  if (toMailRoom) batch.mail = String(toMailRoom.checked && !wanted.some(({ name }) => TABLE.test(name)));
  queue(wanted.map((transfer) => ({ ...transfer, batch })));
}

function queue(transfers) {
  if (!waiting.length && !inFlight.size) run = { files: 0, ended: 0, bytes: 0, endedBytes: 0, began: performance.now() };
  for (const transfer of transfers) {
    waiting.push(transfer);
    run.files += 1;
    run.bytes += transfer.file.size;
  }
  proceed();
}

function proceed() {
  while (inFlight.size < AT_ONCE && waiting.length) send(waiting.shift());
  if (!inFlight.size) run.pass = null;
  showProgress();
}

function send(transfer) {
  const { file, name, batch } = transfer;
  if (file.size > drop.dataset.maxBytes) return end(transfer, "It is over the size limit. Split it.");
  const request = new XMLHttpRequest();
  const meter = element("progress", { max: 1, value: 0, "aria-label": `Sending ${name}` });
  Object.assign(transfer, { request, loaded: 0, row: row(name, meter, "Cancel", () => request.abort()) });
  list.prepend(transfer.row);
  inFlight.add(transfer);

  request.upload.onprogress = ({ loaded, total }) => {
    meter.value = loaded / total;
    transfer.loaded = meter.value * file.size;
    showProgress();
  };
  request.onabort = () => end(transfer);
  request.onerror = () => end(transfer, "ChartSift cannot be reached, or the file cannot be opened.");
  request.onload = () => end(transfer, request.status === 201 ? "" : (request.response?.error?.message ?? `ChartSift answered with error ${request.status}.`));
  request.onloadend = () => {
    run.pass = request.getResponseHeader(PASS) ?? run.pass;
    proceed();
  };

  const form = new FormData();
  for (const [field, value] of Object.entries({ name, patient: drop.dataset.patient, ...batch })) if (value) form.append(field, value);
  form.append("file", file, "upload");
  request.open("POST", drop.dataset.url);
  request.responseType = "json";
  request.setRequestHeader("X-CSRFToken", csrfToken());
  if (run.pass) request.setRequestHeader(PASS, run.pass);
  request.send(form);
}

function end(transfer, problem) {
  inFlight.delete(transfer);
  transfer.row?.remove();
  run.ended += 1;
  run.endedBytes += transfer.file.size;
  if (problem) {
    const failed = row(transfer.name, element("span", { class: "danger", role: "alert" }, problem), "Retry", () => {
      failed.remove();
      queue([transfer]);
    });
    list.append(failed);
  }
  refresh ??= setTimeout(() => {
    refresh = undefined;
    document.body.dispatchEvent(new Event("sent"));
  }, REFRESH_MILLISECONDS);
}

function row(name, middle, action, onclick) {
  return element("li", {}, element("span", {}, name), middle, element("button", { class: "plain", onclick, "aria-label": `${action} ${name}` }, action));
}

function showProgress() {
  const isBusy = inFlight.size > 0;
  panel.hidden = !list.children.length;
  stopButton.hidden = bar.hidden = !isBusy;
  const sent = [...inFlight].reduce((sum, { loaded }) => sum + loaded, run.endedBytes);
  bar.value = run.bytes ? sent / run.bytes : 0;
  const spent = (performance.now() - run.began) / 1000;
  const left = (spent * (run.bytes - sent)) / sent;
  const time = spent > 2 && sent ? `, about ${left < 120 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} min`} left` : "";
  heading.textContent = isBusy ? `Sent ${run.ended.toLocaleString()} of ${run.files.toLocaleString()}${time}` : "Not sent";
}

async function filesUnder(entry) {
  const name = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [{ name, file: await new Promise((...ends) => entry.file(...ends)) }];
    const [reader, found] = [entry.createReader(), []];
    // A folder gives its entries a hundred at a time.
    for (let entries; (entries = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
      found.push(await Promise.all(entries.map(filesUnder)));
    }
    return found.flat(2);
  } catch {
    list.append(row(name, element("span", { class: "danger", role: "alert" }, "It cannot be opened."), "Dismiss", ({ target }) => target.parentElement.remove()));
    return [];
  }
}

for (const button of drop.querySelectorAll("[data-opens]")) {
  const input = document.getElementById(button.dataset.opens);
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    add([...input.files].map((file) => ({ file, name: file.webkitRelativePath || file.name })));
    input.value = "";
  });
}

document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  drop.classList.add("over");
});
document.addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || drop.classList.remove("over"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  const found = [...event.dataTransfer.items].filter(({ kind }) => kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesUnder(entry) : { file, name: file.name };
  });
  add((await Promise.all(found)).flat());
});

stopButton.addEventListener("click", () => {
  waiting.length = 0;
  for (const { request } of [...inFlight]) request.abort();
});
window.addEventListener("beforeunload", (event) => inFlight.size && event.preventDefault());
// Keep the page open on a session timeout, so that the list of unsent files is not lost.
window.addEventListener("beforetimeout", (event) => list.children.length && event.preventDefault());
