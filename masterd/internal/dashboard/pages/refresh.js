"use strict";
// Keeps the page up to date, whatever its reader is doing, or says that it is not.

// key tells apart the children of one element, from one version of the page to the next.
function key(node) {
  return node.nodeName + " " + (node.id || node.dataset?.key || node.getAttribute?.("href") || node.cells?.[0]?.textContent || "");
}

// update changes only what differs, so that selection, focus, typing and scrolling stay.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const unmatched = new Map();
  for (const child of old.childNodes) unmatched.set(key(child), [...unmatched.get(key(child)) ?? [], child]);
  const children = [...fresh.childNodes].map(next => {
    const same = unmatched.get(key(next))?.shift();
    if (same) update(same, next);
    return same ?? next;
  });
  for (const gone of [...unmatched.values()].flat()) gone.remove();

  // A node that moves loses its selection and focus, so the others move around that one.
  const inUse = getSelection().isCollapsed ? document.activeElement : getSelection().anchorNode;
  let place = old.firstChild;
  for (const child of children) {
    if (child === place || child.contains(inUse)) place = child.nextSibling;
    else old.insertBefore(child, place);
  }
}

function showStale() {
  document.getElementById("stale").hidden = false;
  document.title = "no answer · gfs";
}

let answered = Date.now();

async function refresh() {
  // The machine or the tab has been asleep, and the answer may be slow to come.
  if (!document.hidden && Date.now() - answered > 15000) showStale();
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(8000) });
  if (reply.status === 401) return location.reload();
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!fresh.querySelector("main")) return showStale();
  // A master that has been upgraded has pages that need its own script and style.
  if (fresh.body.dataset.code !== document.body.dataset.code) return location.reload();
  answered = Date.now();
  document.title = fresh.title;
  for (const part of ["header", "#notices", "main"]) update(document.querySelector(part), fresh.querySelector(part));
}

(async () => {
  for (;;) {
    await new Promise(wake => {
      setTimeout(wake, document.hidden ? 10000 : 2000);
      document.onvisibilitychange = wake;
    });
    await refresh().catch(showStale);
  }
})();
