// Requests about the open fax.

import { button, call, reportFailure, root } from "../workbench/api.js";

const FIRST_POLL_MILLISECONDS = 150;
const MAX_POLL_MILLISECONDS = 3000;
let poller;

export const callFax = (method, path, body, options) => call(method, `mail/faxes/${root.dataset.fax}/${path}`, body, options);

export function reportFaxFailure(cause, consequence, error, ...buttons) {
  reportFailure(cause, consequence, error, ...buttons, error.status === 409 && button("Reload", () => location.reload()));
}

// Workers make proposals for the saved draft. This fetches them, with backoff, until every part has one.
export function pollProposals(plan, onProposals, wait = FIRST_POLL_MILLISECONDS) {
  clearTimeout(poller);
  if (!plan.lacksProposals()) return;
  poller = setTimeout(async () => {
    const found = await callFax("GET", `proposals/?after=${plan.lastProposal}`).catch(() => null);
    if (found?.proposals.length) onProposals(found);
    pollProposals(plan, onProposals, found?.proposals.length ? 4 * FIRST_POLL_MILLISECONDS : Math.min(1.3 * wait, MAX_POLL_MILLISECONDS));
  }, wait);
}
