// Fetches JSON from the gateway.

const patienceMs = 10000;

/** An error has `stuck` if the gateway answered with a sentence of its own. */
export async function get(path) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), patienceMs);
  try {
    const response = await fetch(path, { signal: abort.signal });
    if (response.ok) return await response.json();
    // A proxy may answer 503 too, in words of its own.
    const text = (await response.text()).trim();
    throw Object.assign(new Error(`${path}: HTTP ${response.status}`), { stuck: text.startsWith("Data is") ? text : undefined });
  } finally {
    clearTimeout(timer);
  }
}
