// The token. Each tab holds its own, and the browser stores one only once the engine has taken it. So a wrong link in
// one tab leaves the others working.

let token = localStorage.getItem("token");

export const currentToken = () => token;

/** Takes a token for this tab. It may be given alone or inside a link. */
export function signIn(text) {
  token = text
    .split("#token=")
    .pop()
    .replace(/[^!-~]/g, "");
}

export const rememberToken = () => localStorage.setItem("token", token);

export function signOut() {
  localStorage.removeItem("token");
  location.reload();
}

// Another tab has forgotten the token, or has been given a new one.
addEventListener("storage", ({ key, newValue }) => key === "token" && newValue !== token && location.reload());
