// Which view is shown. It is kept in the URL's fragment, as in `#strategy/dip`, so back, reload and bookmarks work.

/** The fragment for a view, and for what it shows. */
export const address = (name, subject) => `#${name}${subject == null ? "" : `/${encodeURIComponent(subject)}`}`;

export function go(name, subject) {
  location.hash = address(name, subject);
  scrollTo(0, 0);
}

export function route() {
  const [, name, subject] = location.hash.match(/^#?([^/]*)(?:\/(.*))?$/s);
  return { name: name || "overview", subject: subject && decoded(subject) };
}

/** An address that was typed or cut off may not decode. It is then taken as it stands. */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export const phone = matchMedia("(max-width: 56rem)"); // the same width as in the style sheets
