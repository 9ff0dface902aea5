// Takes the link's token, and begins to follow the engine. `index.html` runs it as soon as it has loaded, so that the
// records arrive while the rest of the page still loads.

import { follow } from "./sync.js";
import { signIn } from "./token.js";

export const isLink = () => location.hash.startsWith("#token=");

if (isLink()) {
  signIn(location.hash);
  history.replaceState(null, "", location.pathname); // so that the token is in no screenshot and no shared link
}
follow();
