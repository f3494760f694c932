// Calls to the server. Addresses are relative, and so hold the token.

/** The server has stopped, or another with a new token has its port. */
export class Unreachable extends Error {}

export const address = (call, given = {}) => `api/${call}?with=${encodeURIComponent(JSON.stringify(given))}`;

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (!response || response.status === 403) throw new Unreachable("the studio has stopped");
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const get = async (call, given) => (await request(address(call, given))).json();

export async function post(call, given = {}) {
  const body = JSON.stringify(given);
  // A short request outlives its tab.
  return (await request(`api/${call}`, { method: "POST", body, keepalive: body.length < 15_000 })).json();
}
