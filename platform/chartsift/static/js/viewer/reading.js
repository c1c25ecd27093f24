// A page's text and word boxes. Spans count code points, while JavaScript's strings count UTF-16 units.

export class Reading {
  constructor(sent) {
    Object.assign(this, sent);
    this.pairUnits = Array.from(this.text.matchAll(/[\u{10000}-\u{10ffff}]/gu), (match) => match.index);
    this.pairPoints = this.pairUnits.map((unit, earlier) => unit - earlier);
  }

  unitOf(point) {
    return point + countBelow(this.pairPoints, point);
  }

  pointOf(unit) {
    return unit - countBelow(this.pairUnits, unit);
  }

  quote({ start, end }) {
    return this.text.slice(this.unitOf(start), this.unitOf(end));
  }

  // One box for each line of the span.
  boxesOf(span) {
    const boxes = [];
    for (const [start, end, left, top, right, bottom] of this.words) {
      if (end <= span.start || start >= span.end) continue;
      const last = boxes.at(-1);
      const middle = (top + bottom) / 2;
      if (last && middle > last.top && middle < last.bottom && left > last.left && left - last.right < 0.05) {
        Object.assign(last, { right, top: Math.min(top, last.top), bottom: Math.max(bottom, last.bottom) });
      } else boxes.push({ left, top, right, bottom });
    }
    return boxes;
  }

  // One span for each run of words in the area. A word that the area only grazes is left out, unless no other is in it.
  spansIn(area) {
    const touches = ([, , left, top, right, bottom], inset) =>
      area.right >= left + (right - left) * inset / 2 && area.left <= right - (right - left) * inset / 2 &&
      area.bottom >= top + (bottom - top) * inset && area.top <= bottom - (bottom - top) * inset;
    const inset = this.words.some((word) => touches(word, 0.35)) ? 0.35 : 0;
    const spans = [];
    let isRunning = false;
    for (const word of this.words) {
      const isIn = touches(word, inset);
      if (isIn && isRunning) spans.at(-1).end = word[1];
      else if (isIn) spans.push({ reading: this.id, start: word[0], end: word[1] });
      isRunning = isIn;
    }
    return spans;
  }
}

function countBelow(sorted, limit) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
