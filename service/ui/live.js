// Fetches the page again while it is marked live, and swaps in the parts that have changed.
const MIN_PAUSE_MS = 1500;
// A slow page is fetched less often, so that watching takes at most a fifth of a core from the run.
const PAUSE_PER_FETCH = 4;
const PARTS = ["header", "main", "footer"];
const shown = new Map(PARTS.map(part => [part, document.querySelector(part).innerHTML]));

function swap(old, fresh) {
  const all = (root, selector) => [...root.querySelectorAll(selector)];
  const ticked = all(old, "input:checked").map(box => box.value);
  const opened = all(old, "details[open] summary").map(summary => summary.textContent);
  const scrolled = all(old, ".scroll").map(table => table.scrollLeft);
  old.replaceWith(fresh);
  all(fresh, "input").forEach(box => (box.checked = ticked.includes(box.value)));
  all(fresh, "summary").forEach(summary => (summary.parentNode.open = opened.includes(summary.textContent)));
  all(fresh, ".scroll").forEach((table, place) => (table.scrollLeft = scrolled[place] ?? 0));
}

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of PARTS) {
    const fresh = page.querySelector(part);
    if (fresh.innerHTML === shown.get(part)) continue;
    shown.set(part, fresh.innerHTML);
    swap(document.querySelector(part), fresh);
  }
  return page.querySelector("script") !== null;
}

async function follow() {
  for (let live = true, took = 0; live; ) {
    await new Promise(wake => setTimeout(wake, Math.max(MIN_PAUSE_MS, PAUSE_PER_FETCH * took)));
    // Swapping would undo a selection that the reader is about to copy.
    if (document.hidden || !getSelection().isCollapsed) continue;
    const began = performance.now(), stale = document.getElementById("stale");
    try {
      live = await refresh();
      stale.hidden = true;
    } catch {
      stale.hidden = false;
    }
    took = performance.now() - began;
  }
}

follow();
