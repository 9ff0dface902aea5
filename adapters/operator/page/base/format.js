// Amounts arrive as millionths, quotes as plain numbers, and times as seconds since 1970.

export const MICRO = 1e6;

const digits = (least, most) =>
  new Intl.NumberFormat("en-US", { minimumFractionDigits: least, maximumFractionDigits: most }).format;
const [whole, cents, upToCents, ticks] = [digits(0, 0), digits(2, 2), digits(0, 2), digits(2, 4)];
const inCents = (micros) => Math.round(micros / 1e4);

export const count = whole;
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const money = (micros) => `${inCents(micros) < 0 ? "−" : ""}$${cents(Math.abs(inCents(micros)) / 100)}`;
export const roundMoney = (micros) => money(micros).replace(/\.00$/, "");
export const profit = (micros) => (inCents(micros) > 0 ? "+" : "") + money(micros);
export const tone = (micros) => ["loss", "", "gain"][Math.sign(inCents(micros)) + 1];
export const shares = (micros) => upToCents(micros / MICRO);
export const quote = (dollars) => (dollars == null ? "–" : ticks(dollars));
export const price = (micros) => quote(Math.round(micros / 1000) / 1000 || micros / MICRO);
export const exactPrice = (micros) => quote(micros / MICRO);
export const percent = (part) => `${Math.max(0, Math.min(100, part * 100)).toFixed(2)}%`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
// A name with a space in it is already text, and may quote a setting.
export const spoken = (name) => sentence(name.includes(" ") ? name : name.replaceAll("_", " "));

export function span(seconds) {
  const [unit, size] = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

const calendar = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (seconds) => format(seconds * 1000);
};
export const clock = calendar({ timeStyle: "medium" });
export const day = calendar({ month: "short", day: "numeric" });
export const dayAndTime = calendar({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

/** A label is the outcome's name and its market's question. */
export function parts(label) {
  const [outcome, ...question] = label.split(" · ");
  return [outcome, question.join(" · ")];
}
