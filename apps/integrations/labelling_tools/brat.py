"""brat's standoff format: a text, and an `.ann` file beside it."""

from collections import Counter

from chartsift.apps.integrations.labelling_tools.imported_task import ImportedTask, sanitise

LEFT_OUT = {"E": "events", "R": "relations", "*": "relations", "A": "attributes", "M": "attributes"}
LEFT_OUT |= {"N": "normalisations", "#": "notes"}


def read_task(name: str, text: str, standoff: str, rater: str) -> ImportedTask:
    task = ImportedTask(None, name, sanitise(text), title=name, values_by_rater={rater: []})
    left_out: Counter[str] = Counter()
    for number, line in enumerate(standoff.replace("\r\n", "\n").split("\n"), 1):
        if line[:1] in LEFT_OUT:
            left_out[LEFT_OUT[line[0]]] += 1
        elif line.strip():
            try:
                _, where, quoted = line.split("\t", 2)
                label, offsets = where.split(" ", 1)
                places = [(int(start), int(end)) for start, end in map(str.split, offsets.split(";"))]
            except ValueError:
                task.warnings.append(f"Line {number} of its annotations is not understood, and was left out.")
            else:
                task.add_region(rater, label, places, quoted)
    task.warnings += [f"Its {what} were left out ({count})." for what, count in left_out.items()]
    task.drop_if_unlabelled(rater)
    return task
