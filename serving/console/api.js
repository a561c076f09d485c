// Calls to the service. The key lasts as long as the tab.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const useKey = (key) => sessionStorage.setItem("freshrec key", key);

async function call(path, options) {
  const key = sessionStorage.getItem("freshrec key");
  const response = await fetch(`v1/${path}`, { ...options, headers: key ? { authorization: `Bearer ${key}` } : {} });
  const body = await response.json();
  if (!response.ok) throw new Refusal(body.detail ?? "The service refused the call.", response.status);
  return body;
}

export const get = (path, parameters = {}) => call(`${path}?${new URLSearchParams(parameters)}`);
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });
