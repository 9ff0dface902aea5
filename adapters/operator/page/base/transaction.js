// The link to a transaction on the chain.

import { link } from "./parts.js";

export const transaction = (hash) => [
  " ",
  link(`${hash.slice(0, 10)}…`, `https://polygonscan.com/tx/${encodeURIComponent(hash)}`, {
    class: "transaction",
    target: "_blank",
    rel: "noreferrer",
    title: "Open on Polygonscan",
  }),
];
