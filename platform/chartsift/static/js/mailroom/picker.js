// The picker for a part's patient, date or type. It lists proposals until something is typed.

import { toast } from "../page.js";
import { byId, call } from "../workbench/api.js";
import { fold } from "../workbench/questions.js";
import { Typeahead } from "../workbench/typeahead.js";
import { copyChoices } from "./duplicates.js";
import { callFax } from "./api.js";
import { day, detailsOf, nameOf, percent } from "./formatting.js";

const PAUSE_MILLISECONDS = 120;
const HINTS = { patient: "Name, record number or birth date", date: "Type a date, such as 4 Mar 2025", type: "Type to narrow the list", replaces: "Choose with the arrow keys" };

const WHY = {
  patient: (plan, own) => (plan.shown(own, "patient").value ? "" : plan.proposal(own)?.patient_reason),
  date: (plan, own) => (plan.shown(own, "date").value ? plan.dateWarning(own) : plan.proposal(own)?.date_reason),
  type: (plan, own) => (plan.shown(own, "type").value ? "" : "It needs a type, or No type."),
  replaces: (plan, own) => `Fax ${plan.copyOf(own).fax} has these pages on file.`,
};

const patientLine = (patient, note) => ({ name: nameOf(patient), detail: [detailsOf(patient), note].filter(Boolean).join(" · "), value: patient.id });
const dateLine = (value) => ({ name: day(value), value });

// Each gives the lines for what has been typed.
const LINES = {
  async patient(plan, proposal, typed) {
    const rest = [{ name: "Add a patient…", isNew: true }, { name: "No patient", value: null }];
    if (!typed) return [...(proposal?.patients ?? []).map(({ id, agrees }) => patientLine(plan.patients.get(id), `◇ matches ${agrees.join(", ")}`)), ...rest];
    const patients = await callFax("GET", `patients/?q=${encodeURIComponent(typed)}`);
    plan.addProposals({ proposals: [], patients });
    return [...patients.map((patient) => patientLine(patient)), ...rest];
  },
  async date(plan, proposal, typed) {
    if (typed) return (await call("GET", `mail/dates/?q=${encodeURIComponent(typed)}`)).dates.map(dateLine);
    const found = new Set([proposal?.date, ...(proposal?.dates ?? [])].filter(Boolean));
    return [...[...found].map((value) => ({ ...dateLine(value), detail: "◇ on the page" })), { name: "No date", value: null }];
  },
  async type(plan, proposal, typed) {
    const all = [...plan.types.values()].map(({ key, name, depth }) => ({ name, value: key, depth: typed ? 0 : depth }));
    const place = ({ name }) => fold(name).indexOf(fold(typed));
    if (typed) return all.filter((line) => place(line) >= 0).sort((one, other) => place(one) - place(other));
    const likely = (proposal?.types ?? []).map(({ key, confidence }) => ({ name: plan.types.get(key)?.name, detail: `◇ ${percent(confidence)}`, value: key }));
    return [...likely, { name: "No type", value: null }, ...all];
  },
  replaces: async (plan, proposal, typed, own) => copyChoices(plan, own),
};

export class Picker {
  #asked = 0;
  #pause;

  constructor(plan, onDecide, onRepeat) {
    Object.assign(this, { plan, onDecide, onRepeat, node: byId("picker"), input: byId("typed"), dialog: byId("new-patient") });
    this.list = new Typeahead("Choices", (line) => this.#choose(line));
    this.list.attach(this.input);
    this.node.append(this.list.node);
    this.input.addEventListener("input", () => {
      // Enter must never choose a result of an earlier search.
      this.#asked += 1;
      this.list.close();
      clearTimeout(this.#pause);
      this.#pause = setTimeout(() => this.#offer(), this.field === "type" ? 0 : PAUSE_MILLISECONDS);
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#close();
      else if (event.isComposing || !this.list.press(event)) return;
      event.preventDefault();
    });
    // It stays open while the clerk looks something up in another window, or their next letters would be shortcuts.
    this.input.addEventListener("blur", () => document.hasFocus() && (this.node.hidden = true));
    this.dialog.querySelector("form").addEventListener("submit", (event) => this.#add(event));
    this.dialog.addEventListener("close", () => this.#close());
  }

  open(own, field) {
    Object.assign(this, { own, field });
    byId(`${field}-field`).append(this.node);
    Object.assign(this.input, { value: "", placeholder: HINTS[field], ariaLabel: field === "replaces" ? "Choose which copy to keep" : `Choose the ${field}` });
    this.node.hidden = false;
    this.list.close();
    this.input.focus();
    // The list covers the field's notes.
    byId("picker-why").textContent = field in own ? "" : (WHY[field](this.plan, own) ?? "");
    this.#offer();
  }

  async #offer() {
    const [asked, typed] = [++this.#asked, this.input.value.trim()];
    const lines = await LINES[this.field](this.plan, this.plan.proposal(this.own), typed, this.own).catch((error) => toast(error.message));
    if (asked !== this.#asked || !lines) return;
    // Preselect nothing where that could choose the wrong patient or date.
    const found = lines.filter((line) => line.value).length;
    this.list.show(this.input, lines, typed && this.field !== "replaces" && (this.field === "type" || found === 1) ? 0 : -1);
  }

  #choose(line) {
    if (line.isNew) return this.#askForDetails();
    this.#close();
    if (line.isRepeat) this.onRepeat([this.own]);
    else this.onDecide(this.own, this.field, line.value);
  }

  #close() {
    this.#asked += 1;
    this.node.hidden = true;
    byId("thumbnails").focus({ preventScroll: true });
  }

  #askForDetails() {
    const [form, typed] = [this.dialog.querySelector("form"), this.input.value.trim()];
    form.reset();
    form.elements[/\d/.test(typed) ? "record_number" : "name"].value = typed;
    byId("new-patient-problem").hidden = form.elements.anyway.hidden = true;
    this.dialog.showModal();
  }

  async #add(event) {
    if (event.submitter?.formMethod === "dialog") return;
    event.preventDefault();
    const [form, details] = [event.target, [...new FormData(event.target)].filter(([, value]) => value)];
    try {
      const patient = await callFax("POST", "patients/", { ...Object.fromEntries(details), check_duplicates: event.submitter !== form.elements.anyway });
      this.plan.addProposals({ proposals: [], patients: [patient] });
      this.dialog.close();
      this.onDecide(this.own, "patient", patient.id);
    } catch (error) {
      Object.assign(byId("new-patient-problem"), { textContent: error.message, hidden: false });
      form.elements.anyway.hidden = !error.fields?.check_duplicates;
    }
  }
}
