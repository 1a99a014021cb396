// The service's API.

const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
const headers = { authorization: `Bearer ${encodeURIComponent(token)}` };

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

async function request(route, options = {}) {
  const response = await fetch(`api/${route}`, { headers, ...options }).catch(() => {
    throw new Error("The server does not answer. It may have been stopped.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const message = error ?? `The server failed (${response.status}); its log says why.`;
  throw Object.assign(new Error(message), { status: response.status });
}

let underWay = 0;

export const isIdle = () => underWay === 0;

export async function get(route, query = {}) {
  underWay++;
  return (await request(`${route}?${new URLSearchParams(query)}`).finally(() => underWay--)).json();
}

export async function post(route, body = {}) {
  const typed = { ...headers, "content-type": "application/json" };
  return (await request(route, { method: "POST", headers: typed, body: JSON.stringify(body, exact) })).json();
}

function exact(key, value) {
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
    throw new Error(`${key} is too large for a browser to send exactly; use the command line.`);
  }
  return value;
}

/** Hand on the newest event of each read, until the stream ends. EventSource sends no token. */
export async function listen(receive) {
  const reader = (await request("stream")).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    const newest = events.findLast((event) => event.startsWith("data: "));
    if (newest) receive(JSON.parse(newest.slice("data: ".length)));
  }
}

/** A trigger for `work`. However often it is pulled meanwhile, one more run follows this one. */
export function oneAtATime(work) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}
