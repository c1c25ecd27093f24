// The filing plan being edited. A part holds only the clerk's decisions. Proposals are stored separately.

const FIELDS = ["patient", "date", "type"];
const MAX_UNDONE = 50;
const DAY_MILLISECONDS = 24 * 60 * 60 * 1000;

export class Plan {
  proposals = new Map();
  patients = new Map();
  lastProposal = 0;
  #history = [];

  constructor(fax) {
    this.id = fax.id;
    this.replaceable = fax.replaceable;
    this.receivedAt = Date.parse(fax.received_at);
    this.types = new Map(fax.types.map((type) => [type.key, type]));
    this.byNumber = new Map(fax.sheets.map((sheet) => [sheet.number, sheet]));
    this.#load(fax.plan);
    this.addProposals(fax);
    // A patient may have been erased, or a type retired, since the draft was saved.
    for (const part of this.parts) {
      if (part.patient && !this.patients.has(part.patient)) this.#forget(part, "patient");
      if (part.type && !this.types.has(part.type)) this.#forget(part, "type");
      if (part.replaces?.some((id) => !this.copyOf(part)?.replaceable.includes(id))) this.#forget(part, "replaces");
    }
  }

  toJSON() {
    return {
      parts: this.parts,
      aside: [...this.aside].map(([page, reason]) => ({ page, reason })),
      turns: [...this.turns].map(([page, quarters]) => ({ page, quarters })),
      ...(this.order.some((page, at) => page < this.order[at - 1]) && { order: this.order }),
    };
  }

  addProposals({ proposals, patients }) {
    for (const patient of patients) this.patients.set(patient.id, patient);
    for (const proposal of proposals) {
      this.proposals.set(String(proposal.pages), proposal);
      this.lastProposal = Math.max(this.lastProposal, proposal.id);
      for (const [at, page] of proposal.pages.entries()) Object.assign(this.byNumber.get(page) ?? {}, { names: proposal.names[at] });
    }
    // A proposal that arrives after its part was confirmed has not been seen, so confirm it again.
    for (const part of this.parts.filter((part) => part.is_confirmed)) {
      const isUnseen = FIELDS.some((field) => this.shown(part, field).isModel) || (!("date" in part) && this.dateWarning(part));
      if (isUnseen || this.isCopyUndecided(part) || this.otherPatientPages(part).length) part.is_confirmed = false;
    }
  }

  partAt = (page) => this.parts[this.placeOf.get(page)];
  proposal = (part) => this.proposals.get(String(part.pages));
  compare = (page, other) => this.positionOf.get(page) - this.positionOf.get(other);
  unconfirmed = () => this.parts.filter((part) => !part.is_confirmed);

  shown(part, field) {
    const value = field in part ? part[field] : (this.proposal(part)?.[field] ?? null);
    return { value, isDecided: field in part, isModel: !(field in part) && value !== null };
  }

  // The pages that seem to name someone other than the part's patient.
  otherPatientPages(part) {
    const patient = this.shown(part, "patient").value;
    if (!patient || part.keeps_strangers) return [];
    const found = new Set(this.proposal(part)?.strangers[patient]);
    return part.pages.filter((page) => found.has(page) || (this.byNumber.get(page).names ?? patient) !== patient);
  }

  // The part's duplicate in another fax, if any. `replaceable` and `completed` are ids of filed documents.
  copyOf(part) {
    const matches = part.pages.map((page) => this.byNumber.get(page).match);
    if (!matches.some(Boolean)) return null;
    const [pages, patient] = [new Set(part.pages), this.shown(part, "patient").value];
    const filed = this.replaceable.filter((one) => one.pages.every((page) => pages.has(page)) && (one.patient ?? patient) === patient);
    // Ignore a match on later pages only, which may be a form's boilerplate.
    if (!matches[0] && !filed.length) return null;
    const found = matches.filter(Boolean);
    const { fax, state } = found.find((match) => match.state === "set_aside") ?? found[0];
    return {
      fax,
      state,
      isFiled: found.some((match) => match.state === "filed"),
      // If both copies are waiting, only the later may be set aside. Otherwise both could be.
      isKept: state === "filed" || (state === "waiting" && fax < this.id),
      differs: found.some((match) => !match.is_same),
      newPages: part.pages.filter((page, at) => !matches[at]),
      replaceable: filed.map((one) => one.document),
      completed: filed.filter((one) => one.is_same && (one.is_damaged || pages.size > one.pages.length)).map((one) => one.document),
    };
  }

  isCopyUndecided = (part) => !("replaces" in part) && Boolean(this.copyOf(part)?.isFiled);

  // Whether it is an exact duplicate, so that setting it aside loses nothing.
  isRepeat(part) {
    const copy = this.copyOf(part);
    return Boolean(copy?.isKept && !copy.differs && !copy.newPages.length && !copy.completed.length);
  }

  // A warning about the displayed date, if it needs one.
  dateWarning(part) {
    const { value, isDecided } = this.shown(part, "date");
    if (!value) return !isDecided && this.proposal(part)?.date_is_doubtful ? "Check the date" : "";
    if (value < (this.patients.get(this.shown(part, "patient").value)?.birth_date ?? "")) return "Before birth date";
    return Date.parse(value) > this.receivedAt + DAY_MILLISECONDS ? "After fax was received" : "";
  }

  lacksProposals() {
    return this.parts.some((part) => {
      const proposal = this.proposal(part);
      return !proposal || (part.patient && !(part.patient in proposal.strangers));
    });
  }

  change(edit) {
    this.#history = [...this.#history.slice(1 - MAX_UNDONE), JSON.stringify(this)];
    edit();
    this.#index();
  }

  undo() {
    if (this.#history.length) this.#load(JSON.parse(this.#history.pop()));
  }

  // Starts a document at the page, or joins the one that starts there to the one before.
  split(page) {
    const [place, part] = [this.placeOf.get(page), this.partAt(page)];
    if (part.pages[0] !== page) {
      const later = part.pages.slice(part.pages.indexOf(page));
      this.#setPages(part, part.pages.slice(0, -later.length));
      this.parts.splice(place + 1, 0, { pages: later });
    } else if (place > 0) {
      this.#setPages(this.parts[place - 1], [...this.parts[place - 1].pages, ...part.pages]);
      this.parts.splice(place, 1);
    }
  }

  setAside(pages, reason) {
    for (const page of pages) this.aside.set(page, reason);
    for (const part of new Set(pages.map(this.partAt).filter(Boolean))) this.#setPages(part, part.pages.filter((page) => !this.aside.has(page)));
    this.parts = this.parts.filter((part) => part.pages.length);
  }

  // A page rejoins the document around it. Otherwise a blank joins the previous one, and any other starts a new one.
  putBack(page) {
    const place = this.parts.findLastIndex((part) => this.compare(part.pages[0], page) < 0);
    const part = this.parts[place];
    if (part && (this.compare(part.pages.at(-1), page) > 0 || this.aside.get(page) === "blank")) this.#setPages(part, [...part.pages, page].sort(this.compare));
    else this.parts.splice(place + 1, 0, { pages: [page] });
    this.aside.delete(page);
  }

  // One place up (-1) or down (1) in its document, or from its end into the next one.
  move(page, step) {
    const part = this.partAt(page);
    const neighbour = part.pages[part.pages.indexOf(page) + step];
    const other = this.parts[this.placeOf.get(page) + step];
    if (neighbour) {
      const swapped = (one) => (one === page ? neighbour : one === neighbour ? page : one);
      this.order = this.order.map(swapped);
      this.#setPages(part, part.pages.map(swapped));
    } else if (other) {
      this.#setPages(other, step < 0 ? [...other.pages, page] : [page, ...other.pages]);
      this.#setPages(part, part.pages.filter((one) => one !== page));
      this.parts = this.parts.filter((one) => one.pages.length);
    }
  }

  canMove = (page, step) => this.placeOf.has(page) && page !== (step < 0 ? this.parts[0].pages[0] : this.parts.at(-1).pages.at(-1));

  rotate(page) {
    const quarters = ((this.turns.get(page) ?? 0) + 1) % 4;
    if (quarters) this.turns.set(page, quarters);
    else this.turns.delete(page);
  }

  decide(part, field, value) {
    if (field === "patient" && value !== part.patient) Object.assign(part, { is_confirmed: false, keeps_strangers: false });
    if (field === "patient" && value !== this.shown(part, field).value) delete part.replaces;
    part[field] = value;
  }

  // Accept the displayed proposals as the clerk's decisions.
  confirm(part) {
    for (const field of FIELDS) if (this.shown(part, field).isModel) part[field] = this.shown(part, field).value;
    if (this.isCopyUndecided(part)) part.replaces = this.copyOf(part).completed;
    part.is_confirmed = true;
  }

  #setPages(part, pages) {
    const proposal = this.proposal(part);
    for (const field of FIELDS) if (proposal && part[field] === proposal[field]) delete part[field];
    delete part.replaces;
    Object.assign(part, { pages, is_confirmed: false, keeps_strangers: false });
  }

  #forget(part, field) {
    delete part[field];
    part.is_confirmed = false;
  }

  #load({ parts, aside, turns, order }) {
    this.order = order ?? [...this.byNumber.keys()];
    this.parts = parts;
    this.aside = new Map(aside.map(({ page, reason }) => [page, reason]));
    this.turns = new Map(turns.map(({ page, quarters }) => [page, quarters]));
    this.#index();
  }

  #index() {
    this.sheets = this.order.map((page) => this.byNumber.get(page));
    this.positionOf = new Map(this.order.map((page, at) => [page, at]));
    this.placeOf = new Map(this.parts.flatMap((part, place) => part.pages.map((page) => [page, place])));
  }
}
