// Retrying stuck winnings.

import { send } from "./send.js";

export const redeem = () => send({ act: "redeem" });
