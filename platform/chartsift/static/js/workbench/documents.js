// The viewer in sight, and behind it the next item's, already loaded.

import { element } from "../page.js";
import "../viewer/viewer.js";
import { part, root } from "./server.js";

const stage = part("stage");

function viewerOf(item) {
  const outline = `${root.dataset.api}documents/${item.document}/outline/`;
  const loaded = [...stage.children].find((viewer) => viewer.dataset.outline === outline);
  return loaded ?? stage.appendChild(element("document-viewer", { "data-outline": outline, "data-page": item.page, "data-picking": true, inert: true }));
}

export function preload(item) {
  viewerOf(item);
}

export function showDocument(item) {
  const viewer = viewerOf(item);
  [...stage.children].filter((other) => other !== viewer).forEach((other) => other.remove());
  viewer.inert = false;
  viewer.ready.then(() => {
    if (!viewer.pages.length) return;
    viewer.restyle();
    viewer.pages.forEach((page) => [page.scan, page.text].forEach(({ node }) => node.classList.toggle("aside", Boolean(item.page) && page.number !== item.page)));
    if (item.page) viewer.goTo(item.page);
  });
  return viewer;
}

export const closeDocuments = () => stage.replaceChildren();
